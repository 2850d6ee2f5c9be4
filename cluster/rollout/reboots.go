package rollout

import (
	"context"
	"fmt"

	"github.com/imgforge/imgforge/cluster/reboot"
)

// reboots reports whether the node is to be rebooted. A live system is not, as it would lose what was applied.
func (n *Node) reboots() bool { return n.NeedsReboot && !n.boot.Live }

// PlanReboots adds to the pending nodes those that need only a reboot, or that an interrupted run has left cordoned.
// It fails if a node cannot be rebooted.
func (r Rollout) PlanReboots(ctx context.Context, c *reboot.Client) error {
	var failures []error
	for _, n := range r {
		unfinished, err := c.IsUnfinished(ctx, n.target)
		if err != nil {
			return err
		}
		if n.Status == Unchanged && (n.reboots() || unfinished) {
			n.Status = Planned
		}
		if n.reboots() {
			failures = append(failures, c.Check(ctx, n.target, n.boot))
		}
	}
	return JoinFailures(failures)
}

// DescribeReboot returns the line of the plan that says whether the node reboots, if there is a need for one.
func (n *Node) DescribeReboot(allowed bool) string {
	switch {
	case !n.NeedsReboot:
		return ""
	case n.boot.Live:
		return "  it is a live system: serve it the new config, and boot it again yourself\n"
	case allowed:
		return "  it is drained and rebooted\n"
	}
	return "  it needs a reboot, which --reboot does\n"
}

func (n *Node) reboot(ctx context.Context, c *reboot.Client) error {
	err := n.finishReboot(ctx, c)
	if err != nil {
		n.Status = Unhealthy
		return fmt.Errorf("%w; its files are changed, and the same command goes on from here", n.target.Wrap("reboot", err))
	}
	n.NeedsReboot = n.NeedsReboot && n.boot.Live
	return nil
}

func (n *Node) finishReboot(ctx context.Context, c *reboot.Client) error {
	if !n.reboots() {
		if unfinished, err := c.IsUnfinished(ctx, n.target); err != nil || !unfinished {
			return err
		}
		return c.Return(ctx, n.target)
	}
	if err := c.Leave(ctx, n.target); err != nil {
		return err
	}
	if err := c.RebootWith(ctx, n.target, n.KernelArguments()); err != nil {
		return err
	}
	return c.Return(ctx, n.target)
}
