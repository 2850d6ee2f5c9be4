// Package upgrade brings running nodes to the OS, the packages and the Kubernetes of the lock, in an order that keeps
// within Kubernetes' version skew policy.
//
// It keeps no state of its own. Each plan is made from what the nodes run, so an upgrade that was interrupted goes on
// when it is planned again.
//
// This package is for imgforge's own commands, and may change in any release.
package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/apply"
	"github.com/imgforge/imgforge/cluster/drain"
	"github.com/imgforge/imgforge/cluster/reboot"
	"github.com/imgforge/imgforge/cluster/rollout"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
)

// Client plans and runs upgrades.
type Client struct {
	*reboot.Client
	Source *Source // not needed for a rollback
	// Parallel is how many nodes other than masters reboot at a time.
	Parallel int
	// All is set if every listed node is chosen.
	All bool
	// SnapshotDir is where the snapshot of etcd goes. Now names it.
	SnapshotDir string
	Now         time.Time
}

// within returns a client that applies one part of a node's config.
func (c *Client) within(scope apply.Scope) *apply.Client {
	client := *c.Client.Client
	client.Scope, client.Reboots, client.AwaitBusy = scope, true, true
	return &client
}

// Plan is an upgrade, or the rollback of one.
type Plan struct {
	// Nodes are the chosen ones, in the order in which they are changed.
	Nodes    []*Node `json:"nodes"`
	Rollback bool    `json:"rollback,omitempty"`
	// Snapshot is the file that gets a snapshot of etcd, if a master changes.
	Snapshot string `json:"snapshot,omitempty"`
	// Addons is set if kube-proxy, CoreDNS, the CNI and the project's addons are updated at the end.
	Addons bool `json:"addons"`
	// Findings has the reasons to refuse the upgrade as errors, and what it leaves undone as warnings.
	Findings diag.List `json:"findings"`

	masters    []*Node       // all of them, chosen or not
	registered []corev1.Node // nil if neither a chosen node nor a master runs Kubernetes
}

// Plan reads the chosen nodes and the masters. With resume it first finishes an apply that was interrupted, and otherwise it
// changes nothing.
func (c *Client) Plan(ctx context.Context, chosen []*cluster.Target, resume bool) (*Plan, error) {
	p := c.newPlan(chosen)
	if err := c.readRegistered(ctx, p, resume); err != nil {
		return nil, fmt.Errorf("%w (if an upgrade has broken the API, `upgrade --rollback` works without it)", err)
	}
	if err := c.readNodes(ctx, p, resume); err != nil {
		return nil, err
	}
	if err := eachNode(p.Nodes, func(n *Node) error { return n.compare(ctx, c.Source) }); err != nil {
		return nil, err
	}
	p.deferKubelets()
	for _, n := range p.Nodes {
		if n.Reboots || n.Unfinished || n.hasNewControlPlane() {
			n.Status = rollout.Planned
		}
	}
	if slices.ContainsFunc(p.pending(), isMaster) {
		p.Snapshot = c.snapshotFile()
	}
	if err := c.planAddons(ctx, p); err != nil {
		return nil, err
	}
	return p, c.check(ctx, p)
}

func isMaster(n *Node) bool { return n.target.Master }

func eachNode(nodes []*Node, do func(*Node) error) error {
	return rollout.InOrder(nodes, func(*Node) bool { return false }, nodesAtOnce, do)
}

// nodesAtOnce is how many nodes are read, or are sent their files, at a time.
const nodesAtOnce = 8

func (c *Client) newPlan(chosen []*cluster.Target) *Plan {
	p := &Plan{Findings: diag.List{}}
	p.Nodes = lists.Map(chosen, func(t *cluster.Target) *Node {
		return &Node{Name: t.Name, Status: rollout.Unchanged, target: t, chosen: true}
	})
	if slices.ContainsFunc(chosen, func(t *cluster.Target) bool { return t.Kubernetes }) {
		p.masters = lists.Filter(p.Nodes, isMaster)
		for _, t := range c.Masters {
			if !slices.Contains(chosen, t) {
				p.masters = append(p.masters, &Node{Name: t.Name, target: t})
			}
		}
	}
	return p
}

func (c *Client) readNodes(ctx context.Context, p *Plan, resume bool) error {
	all := slices.Concat(p.Nodes, lists.Filter(p.masters, func(m *Node) bool { return !m.chosen }))
	err := eachNode(all, func(n *Node) error {
		object, _ := p.object(n.Name)
		n.Unfinished = drain.IsCordonedByDrain(object)
		if n.Unfinished && resume { // it may be in the middle of its reboot
			if err := c.AwaitBoot(ctx, n.target, ""); err != nil {
				return n.target.Wrap("wait for", err)
			}
		}
		err := c.read(ctx, n, resume && (n.chosen || n.target.Master))
		n.Unfinished = n.Unfinished || n.isDrained()
		return err
	})
	// A node that an earlier run has left half way comes first among its kind.
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(p.Nodes, func(a, b *Node) int {
		return cmp.Or(rank[isMaster(a)]-rank[isMaster(b)], rank[a.Unfinished]-rank[b.Unfinished])
	})
	return err
}

// readRegistered asks the API for all Nodes. A run that goes on waits for it, as a lone master may be starting.
func (c *Client) readRegistered(ctx context.Context, p *Plan, resume bool) error {
	if p.masters == nil {
		return nil
	}
	var timeout time.Duration
	if resume {
		timeout = c.Timeout
	}
	waiting := false
	return cluster.Await(ctx, timeout, func(ctx context.Context) (err error) {
		p.registered, err = c.API.Nodes(ctx)
		if err != nil && resume && !waiting {
			waiting = true
			c.Progress("API", "waiting: "+cluster.Reason(err))
		}
		return err
	})
}

func (p *Plan) object(name string) (corev1.Node, bool) {
	return lists.Find(p.registered, func(object corev1.Node) bool { return object.Name == name })
}

func (p *Plan) pending() []*Node {
	return lists.Filter(p.Nodes, func(n *Node) bool { return n.Status == rollout.Planned })
}

// IsEmpty reports whether there is nothing to do.
func (p *Plan) IsEmpty() bool { return p.pending() == nil && !p.Addons }
