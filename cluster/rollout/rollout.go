// Package rollout applies a change to many nodes in order, and stops at the first that fails.
//
// This package is for imgforge's own commands, and may change in any release.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/apply"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/cluster/reboot"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render"
)

// Status is how far a node has come.
type Status string

// The statuses of a node.
const (
	Unchanged  Status = "unchanged"
	Planned    Status = "planned"
	Applied    Status = "applied"
	Refused    Status = "refused"
	RolledBack Status = "rolled-back"
	Unhealthy  Status = "unhealthy"
	Unknown    Status = "unknown" // the connection was lost during the change
)

var statusAfter = map[apply.Outcome]Status{
	apply.Kept: Applied, apply.Refused: Refused, apply.Undone: RolledBack, apply.Unhealthy: Unhealthy, apply.Stuck: Unhealthy,
}

// Node is one node's part in a rollout.
type Node struct {
	*apply.Plan
	Status Status `json:"status"`
	// NeedsReboot is set from the plan until the node has been rebooted.
	NeedsReboot bool `json:"needsReboot,omitempty"`

	target *cluster.Target
	boot   reboot.State
}

// Rollout holds the nodes in the order in which they are changed.
type Rollout []*Node

// Plan reads every node before any is changed. If resume is set, it first finishes an apply that was interrupted.
func Plan(ctx context.Context, client *apply.Client, targets []*cluster.Target, resume bool) (Rollout, error) {
	nodes, failures := make(Rollout, len(targets)), make([]error, len(targets))
	var group errgroup.Group
	group.SetLimit(8)
	for i, t := range targets {
		group.Go(func() error {
			nodes[i] = &Node{Status: Unchanged, target: t}
			nodes[i].Plan, failures[i] = client.Plan(ctx, t, resume)
			if failures[i] == nil {
				nodes[i].boot, failures[i] = reboot.Read(ctx, client.Login, t)
			}
			return nil
		})
	}
	if err := JoinFailures(append(failures, group.Wait())); err != nil {
		return nil, err
	}
	for _, n := range nodes {
		n.NeedsReboot = n.boot.Needed || n.Cost == diff.Reboot
		if len(n.Refusals) > 0 {
			n.Status = Refused
		} else if n.Pending() {
			n.Status = Planned
		}
	}
	return nodes, nil
}

// JoinFailures returns one error with every message. It is a diag.List, which blames the input, only if all are.
func JoinFailures(failures []error) error {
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

// Refusals returns the reasons for which any node cannot be changed.
func (r Rollout) Refusals() (all diag.List) {
	for _, n := range r {
		all.Add(n.Refusals...)
	}
	return all
}

// Warnings says which nodes get only a part of their config, and why.
func (r Rollout) Warnings() (all diag.List) {
	for _, n := range r {
		all.Add(n.Warnings...)
	}
	return all
}

// Pending returns the nodes that are still to be changed.
func (r Rollout) Pending() Rollout {
	return slices.DeleteFunc(slices.Clone(r), func(n *Node) bool { return n.Status != Planned })
}

// Options say how a rollout runs. The zero value changes one node at a time, and reboots none.
type Options struct {
	// Parallel is how many nodes other than masters are changed at a time.
	Parallel int
	// Reboots, if set, drains and reboots the nodes that need it. Call PlanReboots with it first.
	Reboots *reboot.Client
	// Applied, if set, is called after each node, perhaps for several at once.
	Applied func(*Node)
}

// Run changes the pending nodes.
func (r Rollout) Run(ctx context.Context, client *apply.Client, o Options) error {
	isMaster := func(n *Node) bool { return n.target.Master }
	return InOrder(r.Pending(), isMaster, o.Parallel, func(n *Node) error {
		err := n.change(ctx, client)
		if err == nil && o.Reboots != nil {
			err = n.reboot(ctx, o.Reboots)
		}
		if err == nil && o.Applied != nil {
			o.Applied(n)
		}
		return err
	})
}

func (n *Node) change(ctx context.Context, client *apply.Client) error {
	if !n.Pending() { // only its reboot is left
		n.Status = Applied
		return nil
	}
	// The node is told first, so that the reboot is not forgotten if imgforge is killed just after the change.
	marks := n.NeedsReboot && !n.boot.Needed
	if marks {
		if err := reboot.SetNeeded(ctx, client.Login, n.target, true); err != nil {
			return err
		}
	}
	outcome, err := client.Apply(ctx, n.Plan)
	n.Status = cmp.Or(statusAfter[outcome], Unknown)
	if marks && (n.Status == Refused || n.Status == RolledBack) {
		_ = reboot.SetNeeded(ctx, client.Login, n.target, false) // at worst, the node reboots once too often
	}
	return err
}

// RecordMasters notes in the project which masters now know the current list of masters, so that diff stops naming them.
func (r Rollout) RecordMasters(ctx context.Context, dir string) error {
	for _, n := range r {
		if !n.target.Master || n.Status != Applied && n.Status != Unchanged || len(n.Held) > 0 {
			continue
		}
		var masters []string
		for _, master := range n.target.Masters {
			masters = append(masters, master.Name)
		}
		if err := render.NoteTold(context.WithoutCancel(ctx), dir, n.Node, masters); err != nil {
			return fmt.Errorf("cannot note in %s that %s is up to date: %w", render.MastersFile, n.Node, err)
		}
	}
	return nil
}
