package rotate

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/etcd"
	"github.com/imgforge/imgforge/cluster/rollout"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/interrupt"
	"github.com/imgforge/imgforge/internal/progress"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render"
)

//go:embed node.sh
var nodeRequests string

var script = etcd.ClientScript + nodeRequests

// Run goes through the plan's phases. After a failure the cluster works, and the store has the phase to go on from.
func (p *Plan) Run(ctx context.Context) error {
	if !p.Resumed {
		if err := p.store(ctx, func(s *secrets.Store) error { return s.Begin(p.rotation) }); err != nil {
			return err
		}
	}
	for _, name := range p.Phases {
		p.o.Say(fmt.Sprintf("phase %s", name))
		if err := p.runPhase(ctx, phases[p.Subject][name]); err != nil || name == p.o.Until {
			return err
		}
		if err := p.store(ctx, func(s *secrets.Store) error { return s.Advance(p.rotation) }); err != nil {
			return err
		}
	}
	p.Finished = true
	return nil
}

// Unfinished returns the phase that the store has, or "" if the rotation has not begun or has ended.
func (p *Plan) Unfinished() secrets.Phase {
	if !p.begun || p.Finished {
		return ""
	}
	return p.rotation.Phase
}

// store changes the stored rotation, and reads it back.
func (p *Plan) store(ctx context.Context, change func(*secrets.Store) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return p.withProject(func(w *render.Workspace) error {
		return w.ChangeSecrets(ctx, func(s *secrets.Store) error {
			if err := change(s); err != nil {
				return err
			}
			if current := s.Rotations.Current; current != nil {
				p.rotation, p.begun = *current, true
			}
			return nil
		})
	})
}

func (p *Plan) runPhase(ctx context.Context, ph phase) error {
	if err := p.withProject(func(w *render.Workspace) error { return p.render(ctx, w, false) }); err != nil {
		return err
	}
	defer p.connect()()
	nodes, err := p.planNodes(ctx)
	if err != nil {
		return err
	}
	if err := p.runSteps(ctx, ph.first); err != nil {
		return err
	}
	applied := func(n *rollout.Node) { p.o.Client.Progress(n.Node, "applied") }
	if err := nodes.Run(ctx, p.o.Client, rollout.Options{Parallel: p.o.Parallel, Applied: applied}); err != nil {
		return err
	}
	defer p.connect()()
	if err := p.runSteps(ctx, ph.steps); err != nil || p.rotation.Phase == p.o.Until {
		return err
	}
	return p.runSteps(ctx, ph.gates)
}

func (p *Plan) runSteps(ctx context.Context, steps []step) error {
	for _, step := range steps {
		if err := step(p, ctx); err != nil {
			return err
		}
	}
	return nil
}

// await says what it waits for, and calls check until it succeeds.
func (p *Plan) await(ctx context.Context, what string, check func(context.Context) error) error {
	p.o.Say(what)
	defer progress.Start(ctx, what, 0).Done()
	if err := cluster.Await(ctx, p.o.Client.Timeout, check); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// noteApplied stores the time from which new pods and machines have what this phase brings, unless an earlier run has.
func (p *Plan) noteApplied(ctx context.Context) error {
	if !p.rotation.Applied.IsZero() {
		return nil
	}
	answer, err := p.o.Client.Request(ctx, p.masters[0], script, "time")
	if err != nil {
		return p.masters[0].Wrap("ask", err)
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(string(answer)), 10, 64)
	if err != nil {
		return p.masters[0].Wrap("read the clock of", err)
	}
	// The API's times are whole seconds, and the masters' clocks differ a little.
	if !interrupt.Sleep(ctx, 3*time.Second) {
		return context.Cause(ctx)
	}
	return p.store(ctx, func(s *secrets.Store) error { return s.NoteApplied(p.rotation, time.Unix(seconds, 0)) })
}

// predates reports whether an object was made before the cluster had the current phase.
func (p *Plan) predates(created time.Time) bool {
	return p.rotation.Applied.IsZero() || !created.After(p.rotation.Applied)
}

// refuseUnlessForced stops the rotation, or with Force only warns.
func (p *Plan) refuseUnlessForced(hint, format string, args ...any) error {
	if !p.o.Force {
		return refusef(hint+"; --force goes on all the same", format, args...)
	}
	p.Warnings.Add(diag.Warnf(diag.Pos{}, "rotation", format, args...))
	return nil
}
