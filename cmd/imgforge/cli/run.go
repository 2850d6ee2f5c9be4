package cli

import (
	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/boot/boottest"
	"github.com/imgforge/imgforge/internal/bash"
)

func newRunCommand(a *app) *cobra.Command {
	var flags bootFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Boot the nodes in QEMU, and keep them up with a kubeconfig and SSH",
		Long: `run boots and checks as test does, and then stays until it is interrupted, also
after a failed check. It opens ports on loopback, and writes a kubeconfig and an
ssh_config that use them. The machines' disks last only as long as it does.`,
		Example: "  imgforge run\n  imgforge run --role worker --internet",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withCluster(cmd.Context(), flags, "run", func(cluster *boottest.Cluster, logs string) error {
				report, err := cluster.Verify(cmd.Context())
				if err != nil {
					return err
				}
				if report.Access, err = cluster.Expose(); err != nil {
					return err
				}
				if err := a.deliverReport(report, logs); err != nil {
					return err
				}
				a.printAccess(report)
				cluster.Stay(cmd.Context())
				return verdict(report)
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&flags.options.Internet, "internet", false, "let the machines reach whatever this host can")
	return cmd
}

func (a *app) printAccess(report *boottest.Report) {
	a.notef("\nThe machines stay up until you press Ctrl-C. From another terminal:")
	if path := report.Access.Kubeconfig; path != "" {
		a.notef("  kubectl --kubeconfig %s get nodes", bash.Quote(path))
	}
	for _, n := range report.Nodes {
		a.notef("  ssh -F %s %s", bash.Quote(report.Access.SSHConfig), n.Name)
	}
}
