package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/workspace"
)

func init() { register(newKubeconfigCommand) }

type kubeconfigReport struct {
	Kubeconfig string    `json:"kubeconfig,omitempty"`
	File       string    `json:"file,omitempty"`
	Expires    time.Time `json:"expires"`
}

func newKubeconfigCommand(a *app) *cobra.Command {
	var server, output string
	var force bool
	cmd := &cobra.Command{
		Use:     "kubeconfig [--server ADDR] [--output FILE]",
		Short:   "Print the administrator's kubeconfig",
		Example: "  imgforge kubeconfig --output lab.kubeconfig\n  imgforge kubeconfig --server 192.0.2.57 > lab.kubeconfig",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var report kubeconfigReport
			err := a.withProject(func(w *workspace.Workspace) (err error) {
				var override *project.Endpoint
				if cmd.Flags().Changed("server") {
					endpoint, ok := project.ParseEndpoint(server, w.Cluster.Port)
					if override = &endpoint; !ok {
						return usagef("--server %q is not a name or address, with an optional port", server)
					}
				} else if w.Cluster.Endpoint.Host == "" {
					w.Notices = append(w.Notices, "the master is on DHCP, so this kubeconfig works only on it; from elsewhere, pass its address as --server")
				}
				report.Kubeconfig, report.Expires, err = w.Kubeconfig(cmd.Context(), override)
				return err
			})
			if err != nil {
				return err
			}
			return a.deliverKubeconfig(report, output, force)
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "reach the API at this `address` instead of the endpoint")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write this `file`, with mode 0600, instead of printing")
	cmd.Flags().BoolVar(&force, "force", false, "let --output replace a file with other contents")
	return cmd
}

func (a *app) deliverKubeconfig(report kubeconfigReport, output string, force bool) error {
	text := report.Kubeconfig
	if output != "" && output != "-" {
		if old, _ := os.ReadFile(output); len(old) > 0 && string(old) != text && !force {
			return diag.Errorf(diag.Pos{File: output}, "exists", "the file holds something else").WithHint("choose another name, or replace it with --force").Err()
		}
		if err := atomicfile.Write(output, []byte(text), 0o600); err != nil {
			return err
		}
		report.Kubeconfig, report.File, text = "", output, "wrote "+output+"\n"
	}
	if a.json {
		return a.printJSON(report)
	}
	_, err := fmt.Fprint(a.stdout, text)
	return err
}
