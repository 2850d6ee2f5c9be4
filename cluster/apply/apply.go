// Package apply brings running nodes to their rendered state over SSH.
//
// It reads the node, makes a plan here, and sends that as a transaction which the
// shell scripts in node/ carry out. A node rolls back by itself unless it ends up
// healthy and a new login confirms the change.
package apply

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodestate"
	"github.com/imgforge/imgforge/render/redact"
)

// Target is a node and what it should be.
type Target struct {
	Name, Role         string
	Address            string // host:port
	HostKey            string // as in authorized_keys
	Kubernetes, Master bool
	Masters            []Master // all that are listed
	VIP                string   // the masters' virtual address, if they have one
	Payload            layers.Payload
	Software           render.Software
	Wanted             nodestate.State
	// CertificateLifetime is that of the certificates in Wanted.
	CertificateLifetime time.Duration
	// Redactor hides secrets in the plan.
	Redactor redact.Redactor
}

// Client applies changes.
type Client struct {
	User    string
	Signers []ssh.Signer
	// Timeout bounds each wait for a node's health, and Settle is how long that must last.
	Timeout, Settle time.Duration
	Poll            time.Duration // default: two seconds
	NoWait          bool          // check neither health nor the quorum
	Prune           bool          // delete the API objects that the project no longer has
	Checkout        Checkout
	AllowOlder      bool // change a node from a checkout that is older than it
	Progress        func(node, line string)
}

// patience is how long a healthy node waits for the decision to keep the change.
func (c *Client) patience() time.Duration { return min(c.Timeout, 2*time.Minute) }

func (c *Client) poll() time.Duration { return cmp.Or(c.Poll, 2*time.Second) }
func (c *Client) pause() string       { return strconv.FormatFloat(c.poll().Seconds(), 'f', -1, 64) }

// Outcome is how a transaction ended. The names are transaction.sh's.
type Outcome string

// The outcomes.
const (
	Kept    Outcome = "kept"
	Refused Outcome = "refused" // nothing was changed
	Undone  Outcome = "undone"
	Unwell  Outcome = "unwell" // undone, but the node is not healthy again
	Stuck   Outcome = "stuck"  // not all could be undone

	running     Outcome = "running"
	healthy     Outcome = "healthy"
	interrupted Outcome = "interrupted"
	none        Outcome = "none"
)

// Plan reads a node, and changes nothing unless resume is set: then it first
// finishes an apply that was interrupted there.
func (c *Client) Plan(ctx context.Context, t *Target, resume bool) (*Plan, error) {
	conn, err := c.dial(ctx, t)
	if err != nil {
		return nil, err
	}
	defer conn.close()
	node, err := conn.observe(ctx, t)
	if err != nil {
		return nil, about(t, "read", err)
	}
	state := Outcome(node.one("transaction"))
	if unfinished := state == interrupted || state == Stuck; unfinished && resume {
		if err := c.resume(ctx, conn, t); err != nil {
			return nil, err
		}
		return c.Plan(ctx, t, false)
	}
	p := newPlan(t, node, c.Prune)
	if !c.AllowOlder {
		p.refuseOlder(c.Checkout)
	}
	switch state {
	case running, healthy:
		p.refusef("node-busy", "wait for it to end", "another apply is running there")
	case interrupted, Stuck:
		p.refusef("node-busy",
			"apply without --dry-run rolls it back first; to accept the node as it is, delete /etc/imgforge/transaction there",
			"an earlier apply is unfinished")
	}
	return p, nil
}

func about(t *Target, action string, err error) error {
	if _, isInput := errors.AsType[diag.List](err); isInput {
		return err
	}
	return fmt.Errorf("%s %s: %w", action, t.Name, err)
}

func (c *Client) resume(ctx context.Context, conn *connection, t *Target) error {
	c.Progress(t.Name, "finishing an apply that was interrupted")
	id, err := conn.request(ctx, nil, "resume")
	if err != nil {
		return about(t, "change", err)
	}
	_, err = (&follower{Client: c, target: t, id: string(id)}).follow(ctx)
	return err
}

// Apply carries out a plan. The error is a diag.List if the node has refused or undone it.
func (c *Client) Apply(ctx context.Context, p *Plan) (Outcome, error) {
	if err := p.Refusals.Err(); err != nil {
		return Refused, err
	}
	f := &follower{Client: c, target: p.target, id: rand.Text()}
	archive, err := c.archive(p, f.id)
	if err != nil {
		return Refused, err
	}
	if f.conn, err = c.dial(ctx, p.target); err != nil {
		return Refused, err
	}
	// If the connection fails here, only the node knows whether the transaction began.
	if _, err := f.conn.request(ctx, archive, "begin"); errors.As(err, new(refusal)) {
		f.conn.close()
		return Refused, about(p.target, "change", err)
	}
	outcome, err := f.follow(ctx)
	if err != nil || outcome == Kept {
		return outcome, err
	}
	result := map[Outcome]string{
		Refused: "was not changed",
		Undone:  "was rolled back",
		Unwell:  "was rolled back, but is not healthy again",
		Stuck:   "could not be rolled back in full; its former files are in /etc/imgforge/transaction/old",
	}[outcome]
	finding := diag.Errorf(diag.Pos{}, "apply-failed", "%s %s: %s", p.Node, result, cmp.Or(f.cause, f.last)).
		WithHint("the node's log of it is /etc/imgforge/transaction/log")
	finding.Node = p.Node
	return outcome, finding.Err()
}
