package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/apply"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/cluster/rollout"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

type applyFlags struct {
	role, node       string
	all, yes, dryRun bool
	loginFlags
	client apply.Client
}

func newApplyCommand(a *app) *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply (--node N | --role R | --all) [--dry-run] [--yes]",
		Short: "Make running nodes match the project, over SSH",
		Long: `Compare running nodes with what the project renders, show the plan and any drift,
and carry it out a node at a time, masters first. A node that is not healthy afterwards
is rolled back, and the rest are left alone. A change of OS or Kubernetes version, or one
that takes a reinstall, is refused. A first boot never needs this.`,
		Example: "  imgforge apply --role master --dry-run\n  imgforge apply --node m1 --address 127.0.0.1:2222 --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := needNames(cmd, "role", "node"); err != nil {
				return err
			}
			if f.client.Timeout <= 0 || f.client.Settle < 0 {
				return usagef("--timeout must be above zero, and --settle not below")
			}
			if f.role+f.node == "" && !f.all {
				return usagef("choose the nodes with --node, --role or --all")
			}
			return a.apply(cmd.Context(), f, cmd.InOrStdin())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.role, "role", "", "change the nodes of this `role`")
	flags.StringVar(&f.node, "node", "", "change the node of this `name`")
	flags.BoolVar(&f.all, "all", false, "change every listed node")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the plan and any drift, and change nothing")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before changing")
	f.add(cmd)
	flags.DurationVar(&f.client.Timeout, "timeout", 5*time.Minute, "how long a node may take to be healthy again")
	flags.DurationVar(&f.client.Settle, "settle", 20*time.Second, "how long a changed node must stay healthy")
	flags.BoolVar(&f.client.NoWait, "no-wait", false,
		"check neither health nor etcd's quorum, as for a cluster whose certificates have all expired")
	flags.BoolVar(&f.client.Prune, "prune", false, "delete the API objects that the project no longer has")
	flags.BoolVar(&f.client.AllowOlder, "allow-older", false, "change a node even if a newer checkout was applied to it")
	cmd.MarkFlagsMutuallyExclusive("role", "node", "all")
	return cmd
}

// applyReport is the result of apply.
type applyReport struct {
	Nodes    rollout.Rollout `json:"nodes"`
	Findings diag.List       `json:"findings"`
}

func (a *app) apply(ctx context.Context, f applyFlags, stdin io.Reader) error {
	targets, err := a.applyTargets(ctx, f)
	if err != nil {
		return err
	}
	if f.client.Checkout, err = apply.CheckoutOf(ctx, a.dir); err != nil {
		return err
	}
	login, done, err := a.login(&f.loginFlags, stdin)
	defer done()
	if err != nil {
		return err
	}
	f.client.Login = login
	f.client.Progress = func(node, line string) { a.notef("%s: %s", node, line) }
	nodes, err := rollout.Plan(ctx, &f.client, targets, !f.dryRun)
	if err != nil {
		return err
	}
	err = a.confirmAndRun(ctx, f, nodes, stdin)
	if !f.dryRun {
		if err := nodes.RecordMasters(ctx, a.dir); err != nil {
			a.notef("notice: %v", err)
		}
	}
	if !a.json {
		return err
	}
	findings, isInput := errors.AsType[diag.List](err)
	if printing := a.printJSON(applyReport{nodes, findings.Sorted()}); !isInput {
		return errors.Join(err, printing)
	}
	a.printFindings(findings)
	return errReported
}

func (a *app) applyTargets(ctx context.Context, f applyFlags) (targets []*cluster.Target, err error) {
	err = a.withProject(func(w *render.Workspace) error {
		nodes, err := w.Select(f.role, f.node)
		if err != nil {
			return err
		}
		if f.all {
			nodes = slices.DeleteFunc(nodes, func(n *profiles.Node) bool { return n.IsPool() })
		}
		if targets, err = cluster.Targets(ctx, w, nodes, f.dryRun); err != nil {
			return err
		}
		return f.setAddresses(w.Project, targets)
	})
	return targets, err
}

// confirmAndRun prints the plan and, once the user agrees, carries it out.
func (a *app) confirmAndRun(ctx context.Context, f applyFlags, nodes rollout.Rollout, stdin io.Reader) error {
	out := a.stdout
	if a.json {
		out = a.stderr
	}
	var printer diff.Printer
	for _, n := range nodes {
		if _, err := io.WriteString(out, n.Describe(&printer)); err != nil {
			return err
		}
	}
	pending := len(nodes.Pending())
	if err := nodes.Refusals().Err(); err != nil || f.dryRun || pending == 0 {
		return err
	}
	if !f.yes && !a.confirm(ctx, stdin, fmt.Sprintf("Nodes to change: %d. Go on?", pending)) {
		return errNotConfirmed
	}
	err := nodes.Run(ctx, &f.client, func(n *rollout.Node) {
		if n.Cost == diff.Reboot {
			fmt.Fprintf(out, "%s: applied; drain and reboot it for all changes to take effect\n", n.Node)
		} else {
			fmt.Fprintf(out, "%s: applied\n", n.Node)
		}
	})
	if left := len(nodes.Pending()); left > 0 {
		a.notef("Stopped; nodes not yet changed: %d.", left)
	}
	return err
}
