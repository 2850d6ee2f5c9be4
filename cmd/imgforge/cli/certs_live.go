package cli

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/certs"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

type liveCertsFlags struct {
	live       bool
	knownHosts string
	loginFlags
}

func (f *liveCertsFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.live, "live", false, "check the running nodes over SSH instead, without opening secrets/")
	cmd.Flags().StringVar(&f.knownHosts, "known-hosts", "",
		"take the nodes' host keys from this `file` (default: known_hosts in the folder for results)")
	f.loginFlags.add(cmd)
	cmd.MarkFlagsMutuallyExclusive("live", "tokens-within")
}

func (a *app) checkLiveCerts(cmd *cobra.Command, f *liveCertsFlags, choice nodeChoice, within time.Duration) error {
	var targets []*cluster.Target
	err := a.withProject(func(w *render.Workspace) error {
		nodes, err := listedNodes(w, choice)
		if err != nil {
			return err
		}
		nodes = slices.DeleteFunc(nodes, func(n *profiles.Node) bool { return !n.Role.Kubernetes })
		if len(nodes) == 0 {
			return diag.Errorf(diag.Pos{}, "unknown-node", "no chosen node runs Kubernetes, so there is nothing to check").Err()
		}
		targets, err = cluster.KnownTargets(nodes, cmp.Or(f.knownHosts, filepath.Join(a.outDir(), render.KnownHosts)))
		if err != nil {
			return err
		}
		for _, t := range targets {
			t.CertificateLifetime = w.Project.PKI.CertificateLifetime
		}
		return f.setAddresses(w.Project, targets)
	})
	if err != nil {
		return err
	}
	login, done, err := a.login(&f.loginFlags, cmd.InOrStdin())
	defer done()
	if err != nil {
		return err
	}
	window := certs.Window{Within: within, TrustRenewal: !cmd.Flags().Changed("within")}
	findings, err := certs.CheckLive(cmd.Context(), login, targets, a.now(), window)
	if err != nil {
		return err
	}
	if len(findings) == 0 && a.json {
		return a.printJSON(findingsReport{diag.List{}})
	}
	return findings.Err()
}
