// Package expiry lists when a project's certificates and tokens expire: those in the secret store, and the copies in
// rendered configs and boot media.
//
// This package is for imgforge's own commands, and may change in any release.
package expiry

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
)

// These kinds of expiry, beside those of package secrets, are for configs and media, which hold copies of certificates and
// tokens.
const (
	kindRendered secrets.Kind = "rendered"
	KindMedium   secrets.Kind = "medium"
)

// Expiry is when a certificate or token expires. For a config or a medium, it is the earliest among those that it holds.
type Expiry struct {
	secrets.Expiry
	// Token is true if what expires is a bootstrap token.
	Token bool `json:"token"`
	// Unused is true if no node or pool of the project needs it any more, so that its expiry does no harm.
	Unused bool `json:"unused"`
	// Command is the command that renews it.
	Command string `json:"command"`
	// SelfRenewed is true if its node renews it, so that the expiry of the stored one does no harm.
	SelfRenewed bool `json:"selfRenewed,omitempty"`
}

// List returns what expires in the store and in the output folder. It changes nothing.
func List(ctx context.Context, w *render.Workspace) ([]Expiry, error) {
	if err := w.LockSecrets(ctx); err != nil {
		return nil, err
	}
	inventory, err := secrets.Inspect(w.Dir(), secrets.KeyringOf(ctx), w.Now())
	if err != nil {
		return nil, err
	}
	nodes := map[string]*profiles.Node{}
	for _, n := range w.Project.All() {
		nodes[n.Output()] = n
	}
	var all []Expiry
	for _, e := range inventory.Expiries {
		described := describeStored(w, e, nodes[e.Holder])
		described.SelfRenewed = e.Kind == secrets.KindNode && !described.Unused &&
			w.Cluster.RenewsItself(nodes[e.Holder]) && inventory.SelfRenewed[[2]string{e.Holder, e.Name}]
		all = append(all, described)
	}
	rendered, err := renderedExpiries(ctx, w, inventory.Authorities)
	if err != nil {
		return nil, err
	}
	media, err := mediaExpiries(w, nodes)
	copies := slices.Concat(rendered, media)
	for i, e := range copies {
		if ended := endedByRotation(e.File, nodes[e.Holder], inventory.Dropped); !ended.IsZero() && ended.Before(e.Expires) {
			copies[i].Expires = ended
		}
	}
	return slices.Concat(all, copies), err
}

// endedByRotation returns when a rotation dropped a key that a node's config or medium holds, or else zero. It goes by the
// file's age, as every phase changes the configs that it concerns.
func endedByRotation(file string, n *profiles.Node, dropped map[secrets.Subject]time.Time) (ended time.Time) {
	info, err := os.Stat(file)
	if n == nil || err != nil {
		return ended
	}
	for subject, at := range dropped {
		if kube.Concerns(subject, n) && info.ModTime().Before(at) && at.After(ended) {
			ended = at
		}
	}
	return ended
}

// describeStored adds the command that renews a stored secret, and whether the secret is still used. The node is the one with
// the holder's name, or nil.
func describeStored(w *render.Workspace, stored secrets.Expiry, n *profiles.Node) Expiry {
	e := Expiry{Expiry: stored, Command: "imgforge certs renew"}
	switch e.Kind {
	case secrets.KindAuthority:
		e.Command += " --authorities"
	case secrets.KindNode:
		e.Command += " --node " + e.Holder
		isStored := func(r secrets.Request) bool { return r.Name == e.Name }
		e.Unused = n == nil || n.IsPool() || !slices.ContainsFunc(w.Cluster.Requests(n), isStored)
	case secrets.KindToken:
		e.Command += " --role " + e.Holder
		e.Token, e.Unused = true, n == nil || !n.IsPool()
	case secrets.KindUser:
		e.Unused = e.Holder != kube.Admin.Name
	}
	if e.Unused {
		e.Command = ""
	}
	return e
}

// OfRenewed describes the certificates and tokens that a renewal has issued.
func OfRenewed(issued []secrets.Expiry) (all []Expiry) {
	for _, e := range issued {
		all = append(all, Expiry{Expiry: e, Token: e.Kind == secrets.KindToken})
	}
	return all
}
