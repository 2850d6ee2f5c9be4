package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/gitignore"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

type kubeconfigReport struct {
	Kubeconfig string    `json:"kubeconfig,omitempty"`
	File       string    `json:"file,omitempty"`
	Expires    time.Time `json:"expires"`
}

func newKubeconfigCommand(a *app) *cobra.Command {
	var server, output string
	var force bool
	var user render.User
	ttl := lifetime(8 * time.Hour)
	cmd := &cobra.Command{
		Use:   "kubeconfig [--user NAME [--group G]...] [--ttl TIME] [--server ADDR] [--output FILE]",
		Short: "Print the administrator's kubeconfig, or a short-lived one for a user",
		Long: `Print the administrator's kubeconfig. With --user or --ttl, issue a new certificate
for it, which imgforge does not store. A user may do what RBAC grants to that name and
its groups. Kubernetes cannot revoke a certificate, so keep --ttl short.`,
		Example: "  imgforge kubeconfig --output lab.kubeconfig\n" +
			"  imgforge kubeconfig --server 192.0.2.57 --output lab.kubeconfig\n" +
			"  imgforge kubeconfig --user alice --group developers --ttl 8h --output alice.kubeconfig",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			transient := cmd.Flags().Changed("user") || cmd.Flags().Changed("group") || cmd.Flags().Changed("ttl")
			user.Lifetime = time.Duration(ttl)
			if err := checkKubeconfigUser(user, cmd.Flags().Changed("user") || cmd.Flags().Changed("group")); err != nil {
				return err
			}
			var report kubeconfigReport
			err := a.withProject(func(w *render.Workspace) (err error) {
				var override *profiles.Endpoint
				if cmd.Flags().Changed("server") {
					endpoint, ok := profiles.ParseEndpoint(server, w.Cluster.Port)
					override = &endpoint
					if !ok {
						return usagef("--server %q is not a name or address, with an optional port", server)
					}
				} else if w.Cluster.Endpoint.Host == "" {
					w.Notices = append(w.Notices,
						"the master is on DHCP, so this kubeconfig works only on it; "+
							"from elsewhere, pass its address as --server")
				}
				if !transient {
					report.Kubeconfig, report.Expires, err = w.Kubeconfig(cmd.Context(), override)
					return err
				}
				report.Kubeconfig, report.Expires, err = w.UserKubeconfig(cmd.Context(), override, user)
				w.Notices = append(w.Notices, adviseKubeconfig(user, report.Expires))
				return err
			})
			if err != nil {
				return err
			}
			return a.deliverKubeconfig(cmd.Context(), report, output, force)
		},
	}
	cmd.Flags().StringVar(&user.Name, "user", "", "issue a short-lived certificate for the user of this `name`")
	cmd.Flags().StringArrayVar(&user.Groups, "group", nil, "put the user in this `group`; may be repeated")
	cmd.Flags().Var(&ttl, "ttl", "how long that certificate lasts; without --user, it is the administrator's")
	cmd.Flags().StringVar(&server, "server", "", "reach the API at this `address` instead of the endpoint")
	cmd.Flags().
		StringVarP(&output, "output", "o", "", "write this `file`, with mode 0600 and ignored by git, instead of printing")
	cmd.Flags().BoolVar(&force, "force", false, "let --output replace a file with other contents")
	return cmd
}

func checkKubeconfigUser(user render.User, named bool) error {
	if user.Lifetime == 0 {
		return usagef("--ttl must be more than zero")
	}
	if !named {
		return nil
	}
	if user.Name == "" {
		return usagef("name the user with --user")
	}
	for _, name := range append([]string{user.Name}, user.Groups...) {
		if name == "" || name != diag.Printable(strings.TrimSpace(name)) || !utf8.ValidString(name) {
			return usagef("%q is not a user or group: it is empty, has spaces around it, or holds control characters", name)
		}
	}
	return nil
}

func adviseKubeconfig(user render.User, expires time.Time) string {
	advice := "valid until " + secrets.Date(expires)
	switch {
	case slices.Contains(user.Groups, "system:masters"):
		return advice + "; the group system:masters bypasses RBAC, so nothing can limit this certificate before then"
	case user.Name != "":
		return advice + ", with the rights that role bindings give this user and its groups"
	}
	return advice
}

func (a *app) deliverKubeconfig(ctx context.Context, report kubeconfigReport, output string, force bool) error {
	text := report.Kubeconfig
	if output != "" && output != "-" {
		if info, err := os.Stat(output); err == nil && !info.Mode().IsRegular() {
			return usagef("--output %s is not a file; leave the flag out to print the kubeconfig", output)
		}
		if old, _ := os.ReadFile(output); len(old) > 0 && string(old) != text && !force {
			return diag.Errorf(diag.Pos{File: output}, "exists", "the file holds something else").
				WithHint("choose another name, or replace it with --force").Err()
		}
		if err := gitignore.Files(ctx, filepath.Dir(output), filepath.Base(output)); err != nil {
			return err
		}
		if err := atomicfile.Write(output, []byte(text), 0o600); err != nil {
			return err
		}
		report.Kubeconfig, report.File, text = "", output, "wrote "+output+"\n"
	} else if err := a.keepStdoutOutOfGit(ctx); err != nil {
		return err
	}
	return a.print(report, "%s", text)
}
