package apply

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/interrupt"
)

// follower watches a transaction to its end, over as many connections as it takes.
type follower struct {
	*Client
	target               *cluster.Target
	id                   string
	conn                 *cluster.Conn // nil while there is none
	seen                 int           // how many lines of the log have been reported
	cause, last          string        // the first failure, and the last line before the rollback
	rollingBack, resumed bool
	leftovers            []string      // what the node could not delete after the decision
	loginPause           time.Duration // after the last login that failed
}

func (f *follower) follow(ctx context.Context) (Outcome, error) {
	defer f.disconnect()
	for lastContact := time.Now(); ; {
		state, err := f.status(ctx)
		switch {
		case ctx.Err() != nil:
			f.abandon(ctx)
			return running, fmt.Errorf("interrupted: %s rolls back by itself", f.target.Name)
		case err != nil && time.Since(lastContact) > f.Timeout:
			return running,
				fmt.Errorf("lost the connection to %s, which rolls back by itself, or at the next apply if it has rebooted: %w",
					f.target.Name, err)
		case err != nil:
			f.disconnect()
			interrupt.Sleep(ctx, pollInterval)
			continue
		case state == none:
			return Refused, fmt.Errorf("the connection to %s failed before the change began", f.target.Name)
		case state == interrupted && f.resumed:
			return Stuck, nil
		case state == interrupted:
			f.resumed = true
			f.Progress(f.target.Name, "the change was interrupted on the node")
			f.cause, f.seen = cmp.Or(f.cause, "the change was interrupted on the node"), 0
			if _, err := f.conn.Request(ctx, requests, nil, "resume"); err != nil {
				return running, f.target.Wrap("roll back", err)
			}
		case state == healthy:
			f.confirm(ctx)
		case state != running:
			return state, nil
		}
		lastContact = time.Now()
	}
}

func (f *follower) disconnect() {
	if f.conn != nil {
		f.conn.Close()
		f.conn = nil
	}
}

// status returns the transaction's state, and reports the new lines of its log as progress.
func (f *follower) status(ctx context.Context) (state Outcome, err error) {
	if f.conn == nil {
		if f.conn, err = f.Dial(ctx, f.target); err != nil {
			return "", err
		}
	}
	out, err := f.conn.Request(ctx, requests, nil, "status", f.id, strconv.Itoa(f.seen))
	if err != nil {
		return "", err
	}
	first, log, _ := strings.Cut(string(out), "\n")
	for line := range strings.Lines(log) {
		if line, whole := strings.CutSuffix(line, "\n"); whole {
			f.seen++
			f.note(f.target.Redactor.Text(line))
		}
	}
	return Outcome(first), nil
}

func (f *follower) note(line string) {
	f.Progress(f.target.Name, diag.Printable(line))
	if cause, failed := strings.CutPrefix(line, "failed: "); failed {
		f.cause = cmp.Or(f.cause, cause)
	}
	if strings.HasPrefix(line, "could not delete ") {
		f.leftovers = append(f.leftovers, diag.Printable(line))
	}
	f.rollingBack = f.rollingBack || line == "rolling back"
	if !f.rollingBack {
		f.last = line
	}
}

// confirm tells the node to keep the change. It logs in again to do so, so that a change which locks the user out
// is never kept.
func (f *follower) confirm(ctx context.Context) {
	if _, err := f.Request(ctx, f.target, requests, "decide", f.id, "keep"); err != nil {
		f.cause = "no new login succeeded after the change: " + err.Error()
		// sshd shuts out for minutes an address whose logins fail often, and that would outlast the rollback.
		f.loginPause = min(max(2*f.loginPause, 3*time.Second), 20*time.Second)
		interrupt.Sleep(ctx, f.loginPause)
	}
}

// abandon tells the node to roll back now. If that fails, the node does so anyway once it has waited for a decision.
func (f *follower) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_, _ = f.Request(ctx, f.target, requests, "decide", f.id, "undo")
}
