// Package rollout applies a change to many nodes, one after another, and stops at the first that fails.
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

	target *cluster.Target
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
			return nil
		})
	}
	if err := joinFailures(append(failures, group.Wait())); err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if len(n.Refusals) > 0 {
			n.Status = Refused
		} else if n.Pending() {
			n.Status = Planned
		}
	}
	return nodes, nil
}

// joinFailures returns one error with every message. It is a diag.List, which blames the input, only if all are.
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

// Refusals returns the reasons for which any node cannot be changed.
func (r Rollout) Refusals() (all diag.List) {
	for _, n := range r {
		all.Add(n.Refusals...)
	}
	return all
}

// Pending returns the nodes that are still to be changed.
func (r Rollout) Pending() Rollout {
	return slices.DeleteFunc(slices.Clone(r), func(n *Node) bool { return n.Status != Planned })
}

// Run changes the pending nodes, and calls applied after each.
func (r Rollout) Run(ctx context.Context, client *apply.Client, applied func(*Node)) error {
	for _, n := range r.Pending() {
		outcome, err := client.Apply(ctx, n.Plan)
		n.Status = cmp.Or(statusAfter[outcome], Unknown)
		if err != nil {
			return err
		}
		applied(n)
	}
	return nil
}

// RecordMasters notes in the project which masters now know the current list of masters, so that diff stops naming them.
func (r Rollout) RecordMasters(ctx context.Context, dir string) error {
	for _, n := range r {
		if !n.target.Master || n.Status != Applied && n.Status != Unchanged {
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
