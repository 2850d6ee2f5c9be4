package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/cluster/apply"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

type applyFlags struct {
	role, node       string
	all, yes, dryRun bool
	loginFlags
}

func newApplyCommand(a *app) *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply (--node N | --role R | --all) [--dry-run] [--yes]",
		Short: "Bring running nodes to the rendered state, over SSH",
		Long: `Compare running nodes with what the project renders, show the plan and any drift,
and carry it out a node at a time, masters first. A node that is not healthy afterwards
is put back, and the rest are left alone. A change of OS or Kubernetes version, or one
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
	flags.DurationVar(&f.client.Settle, "settle", 20*time.Second, "how long it must then stay so")
	flags.BoolVar(&f.client.NoWait, "no-wait", false,
		"check neither health nor etcd's quorum, as for a cluster whose certificates have all expired")
	flags.BoolVar(&f.client.Prune, "prune", false, "delete the API objects that the project no longer has")
	flags.BoolVar(&f.client.AllowOlder, "allow-older", false, "change a node even if this checkout is older than what it has")
	cmd.MarkFlagsMutuallyExclusive("role", "node", "all")
	return cmd
}

// applyReport is the result of apply.
type applyReport struct {
	Nodes    []appliedNode `json:"nodes"`
	Findings diag.List     `json:"findings"`
}

type appliedNode struct {
	*apply.Plan
	// Status is unchanged, planned, applied, refused, rolled-back, unhealthy or unknown.
	Status string `json:"status"`
}

var appliedStatus = map[apply.Outcome]string{apply.Kept: "applied", apply.Refused: "refused",
	apply.Undone: "rolled-back", apply.Unwell: "unhealthy", apply.Stuck: "unhealthy"}

func (a *app) apply(ctx context.Context, f applyFlags, stdin io.Reader) error {
	targets, err := a.applyTargets(ctx, f)
	if err != nil {
		return err
	}
	if f.client.Checkout, err = apply.CheckoutOf(ctx, a.dir); err != nil {
		return err
	}
	done, err := a.openKeys(&f.loginFlags, stdin)
	defer done()
	if err != nil {
		return err
	}
	f.client.Progress = func(node, line string) { a.notef("%s: %s", node, line) }
	nodes, err := planAll(ctx, &f.client, targets, !f.dryRun)
	if err != nil {
		return err
	}
	err = a.carryOut(ctx, f, nodes, stdin)
	if !f.dryRun {
		a.noteTold(ctx, targets, nodes)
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

// noteTold remembers the masters that now know all the others, so that diff no longer names them.
func (a *app) noteTold(ctx context.Context, targets []*apply.Target, nodes []appliedNode) {
	for i, t := range targets {
		if status := nodes[i].Status; !t.Master || status != "applied" && status != "unchanged" {
			continue
		}
		var masters []string
		for _, master := range t.Masters {
			masters = append(masters, master.Name)
		}
		if err := render.NoteTold(context.WithoutCancel(ctx), a.dir, t.Name, masters); err != nil {
			a.notef("notice: cannot note in %s that %s is up to date: %v", render.MastersFile, t.Name, err)
		}
	}
}

func (a *app) applyTargets(ctx context.Context, f applyFlags) (targets []*apply.Target, err error) {
	err = a.withProject(func(w *render.Workspace) error {
		nodes, err := w.Select(f.role, f.node)
		if err != nil {
			return err
		}
		if f.all {
			nodes = slices.DeleteFunc(nodes, func(n *profiles.Node) bool { return n.IsPool() })
		}
		if targets, err = apply.Targets(ctx, w, nodes, f.dryRun); err != nil {
			return err
		}
		return f.setAddresses(w.Project, targets)
	})
	return targets, err
}

// planAll reads every node before any is changed.
func planAll(ctx context.Context, client *apply.Client, targets []*apply.Target, resume bool) ([]appliedNode, error) {
	nodes, failures := make([]appliedNode, len(targets)), make([]error, len(targets))
	var group errgroup.Group
	group.SetLimit(8)
	for i, t := range targets {
		group.Go(func() error {
			nodes[i].Plan, failures[i] = client.Plan(ctx, t, resume)
			return nil
		})
	}
	if err := joinFailures(append(failures, group.Wait())); err != nil {
		return nil, err
	}
	for i, n := range nodes {
		switch {
		case len(n.Refusals) > 0:
			nodes[i].Status = "refused"
		case n.Pending():
			nodes[i].Status = "planned"
		default:
			nodes[i].Status = "unchanged"
		}
	}
	return nodes, nil
}

// joinFailures blames the input only if it is at fault for every failure, and loses no message either way.
func joinFailures(failures []error) error {
	var findings diag.List
	for _, err := range failures {
		if list, isInput := errors.AsType[diag.List](err); isInput {
			findings.Add(list...)
		} else if err != nil {
			return errors.New(errors.Join(failures...).Error())
		}
	}
	return findings.Err()
}

func (a *app) carryOut(ctx context.Context, f applyFlags, nodes []appliedNode, stdin io.Reader) error {
	out := a.stdout
	if a.json {
		out = a.stderr
	}
	var printer diff.Printer
	var refusals diag.List
	var pending []*appliedNode
	for i, n := range nodes {
		if _, err := io.WriteString(out, n.Describe(&printer)); err != nil {
			return err
		}
		refusals.Add(n.Refusals...)
		if n.Status == "planned" {
			pending = append(pending, &nodes[i])
		}
	}
	if refusals != nil || f.dryRun || pending == nil {
		return refusals.Err()
	}
	if !f.yes && !a.confirm(ctx, stdin, fmt.Sprintf("Nodes to change: %d. Go on?", len(pending))) {
		return errNotConfirmed
	}
	for i, n := range pending {
		outcome, err := f.client.Apply(ctx, n.Plan)
		n.Status = cmp.Or(appliedStatus[outcome], "unknown")
		if err != nil {
			if left := len(pending) - i - 1; left > 0 {
				a.notef("Stopped; nodes not yet changed: %d.", left)
			}
			return err
		}
		fmt.Fprintf(out, "%s: applied%s\n", n.Node,
			map[diff.Cost]string{diff.Reboot: "; drain and reboot it for all changes to take effect"}[n.Cost])
	}
	return nil
}
