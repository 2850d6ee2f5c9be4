package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/remove"
	"github.com/imgforge/imgforge/render"
)

type removeFlags struct {
	loginFlags
	confirmFlags
	timeout time.Duration
}

func newRemoveCommand(a *app) *cobra.Command {
	var f removeFlags
	cmd := &cobra.Command{
		Use:   "remove NODE [--dry-run] [--yes]",
		Short: "Take a node out of the running cluster, and retire its keys",
		Long: `Drain a node, stop Kubernetes on it, remove its etcd member, delete its Node, and retire
its keys and configs. The node may be dead, and cluster.yaml need not list it any more.
A removal that would leave etcd without a quorum is refused. If it is interrupted, run it again.`,
		Example: "  imgforge remove w3 --dry-run\n  imgforge remove m1 --yes",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.remove(cmd, &f, args[0]) },
	}
	f.loginFlags.add(cmd)
	f.confirmFlags.add(cmd)
	cmd.Flags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long the node's pods may take to leave")
	return cmd
}

func (a *app) remove(cmd *cobra.Command, f *removeFlags, name string) error {
	ctx := cmd.Context()
	var node *cluster.Target
	var staying []*cluster.Target
	err := a.withProject(func(w *render.Workspace) error {
		masters, err := cluster.TargetsWith(ctx, w, w.Project.Masters, cluster.ToReach)
		if err != nil {
			return err
		}
		if staying, err = remove.Staying(masters, name); err != nil {
			return err
		}
		if node, err = cluster.Lookup(ctx, w, name); err != nil {
			return err
		}
		return f.setAddresses(w.Project, append([]*cluster.Target{node}, staying...))
	})
	if err != nil {
		return err
	}
	login, done, err := a.login(&f.loginFlags, cmd.InOrStdin())
	defer done()
	if err != nil {
		return err
	}
	api, disconnect := login.API(staying)
	defer disconnect()
	plan, err := remove.NewPlan(ctx, login, api, staying, node)
	if err != nil {
		return err
	}
	a.printSteps("To remove "+name+":", append(plan.Steps(), "Retire its keys, and delete its configs."))
	return a.runPlan(cmd, f.confirmFlags, plan, func() error {
		if err := plan.Run(ctx, f.timeout, func(line string) { a.notef("%s: %s", name, line) }); err != nil {
			return err
		}
		if err := a.withProject(func(w *render.Workspace) error { return w.Retire(ctx, name) }); err != nil {
			return err
		}
		a.notef("%s is removed. Erase its disks, which still hold valid keys.", name)
		a.notef("Once cluster.yaml no longer lists it, tell the other nodes with `imgforge apply --all`.")
		return nil
	})
}
