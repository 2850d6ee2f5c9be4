package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/etcd"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render"
)

func newEtcdCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "etcd", Short: "Back up and restore etcd, and look after its members"}
	cmd.AddCommand(newEtcdMembersCommand(a), newEtcdForgetCommand(a), newEtcdSnapshotCommand(a), newEtcdRestoreCommand(a))
	return cmd
}

// withEtcd asks the listed masters about etcd, and runs work on their answers.
func (a *app) withEtcd(cmd *cobra.Command, f *loginFlags, work func(cluster.Login, *etcd.Status) error) error {
	var masters []*cluster.Target
	err := a.withProject(func(w *render.Workspace) (err error) {
		if masters, err = cluster.TargetsWith(cmd.Context(), w, w.Project.Masters, cluster.ToReach); err != nil {
			return err
		}
		return f.setAddresses(w.Project, masters)
	})
	if err != nil {
		return err
	}
	login, done, err := a.login(f, cmd.InOrStdin())
	defer done()
	if err != nil {
		return err
	}
	status, err := etcd.Inspect(cmd.Context(), login, masters)
	if err != nil {
		return err
	}
	return work(login, status)
}

func newEtcdMembersCommand(a *app) *cobra.Command {
	var f loginFlags
	cmd := &cobra.Command{
		Use:   "members",
		Short: "List etcd's members and their health, and the masters that wait",
		Long: `Ask the listed masters over SSH who etcd's members are. The exit status is 1 unless
the members are exactly the listed masters, and all of them are healthy and vote. It is 1
too if several masters hold the virtual address.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withEtcd(cmd, &f, func(_ cluster.Login, s *etcd.Status) error { return a.printMembers(s) })
		},
	}
	f.add(cmd)
	return cmd
}

func (a *app) printMembers(s *etcd.Status) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if len(s.Members) > 0 {
		fmt.Fprintln(table, "MEMBER\tID\tPEER\tSTATE")
	}
	for _, m := range s.Members {
		state := "healthy"
		if m.Learner {
			state = "joining"
		} else if !m.Healthy {
			state = "not healthy"
		}
		if !m.Listed {
			state += ", not in cluster.yaml"
		}
		fmt.Fprintf(table, "%s\t%x\t%s\t%s\n", diag.Printable(m.Name), m.ID, diag.Printable(m.PeerURL), state)
	}
	err := table.Flush()
	if faults := s.Faults(); faults != "" {
		fmt.Fprintln(&text, faults)
	}
	if holders := s.VIPHolders(); len(holders) > 1 {
		fmt.Fprintf(&text, "%s all hold the virtual address: "+
			"let VRRP (IP protocol 112) pass between the masters, and run `imgforge apply` on each\n",
			strings.Join(holders, ", "))
	}
	if err == nil && a.json {
		err = a.printJSON(s)
	} else if err == nil {
		_, err = io.WriteString(a.stdout, text.String())
	}
	if err == nil && !s.Healthy() {
		return errReported
	}
	return err
}

type forgetFlags struct {
	loginFlags
	confirmFlags
	newCluster bool
}

func newEtcdForgetCommand(a *app) *cobra.Command {
	var f forgetFlags
	cmd := &cobra.Command{
		Use:   "forget NODE... [--new-cluster] [--dry-run] [--yes]",
		Short: "Remove a dead master from etcd, or stop waiting for it",
		Long: `Take a dead master out of the running etcd, whether or not cluster.yaml still lists it,
so that other masters can join. If no running master has etcd's data, they wait for the
silent one, which may have it: --new-cluster lets them form an empty cluster without it.`,
		Example: "  imgforge etcd forget m3",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			return a.withEtcd(cmd, &f.loginFlags, func(login cluster.Login, s *etcd.Status) error {
				plan, err := s.PlanForget(names, f.newCluster)
				if err != nil {
					return err
				}
				return a.forget(cmd, f, login, plan)
			})
		},
	}
	f.loginFlags.add(cmd)
	f.confirmFlags.add(cmd)
	cmd.Flags().BoolVar(&f.newCluster, "new-cluster", false,
		"if no running master has data, form an empty cluster: whatever NODE holds is lost")
	return cmd
}

func (a *app) forget(cmd *cobra.Command, f forgetFlags, login cluster.Login, plan *etcd.ForgetPlan) error {
	for _, m := range plan.Members {
		a.notef("%s leaves etcd. It can come back only with an empty disk.", diag.Printable(m.Name))
	}
	if len(plan.NewCluster) > 0 {
		a.notef("A new, empty cluster is formed by %s.", strings.Join(plan.NewCluster, ", "))
	}
	if len(plan.Members)+len(plan.NewCluster) == 0 {
		a.notef("etcd has no such member, so nothing waits for it.")
		f.dryRun = true
	}
	return a.runPlan(cmd, f.confirmFlags, plan, func() error {
		if err := plan.Run(cmd.Context(), login); err != nil {
			return err
		}
		a.notef("Done. Unless it will be replaced, take it out of cluster.yaml and run `imgforge apply --all`.")
		return nil
	})
}
