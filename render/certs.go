package render

import (
	"context"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/kube"
)

// The kinds of results that hold copies of certificates and tokens.
const (
	KindRendered secrets.Kind = "rendered"
	KindMedium   secrets.Kind = "medium"
)

// Expiry is when a certificate or token ends, or the first one in a result does.
type Expiry struct {
	secrets.Expiry
	// Token says that it is a bootstrap token that ends.
	Token bool `json:"token"`
	// Unused marks what belongs to no node or pool of the project any more, so its end does no harm.
	Unused bool `json:"unused"`
	// Command replaces it.
	Command string `json:"command"`
}

// Expiries lists what expires in the store and among the results, and changes nothing.
func (w *Workspace) Expiries(ctx context.Context) ([]Expiry, error) {
	if err := w.lockSecrets(ctx); err != nil {
		return nil, err
	}
	inventory, err := secrets.Inspect(w.dir, secrets.KeyringOf(ctx), w.now)
	if err != nil {
		return nil, err
	}
	nodes := map[string]*profiles.Node{}
	for _, n := range w.Project.All() {
		nodes[n.Output()] = n
	}
	var all []Expiry
	for _, e := range inventory.Expiries {
		all = append(all, w.describeStored(e, nodes[e.Holder]))
	}
	rendered, err := w.renderedExpiries(ctx, inventory.Authorities)
	if err != nil {
		return nil, err
	}
	media, err := w.mediaExpiries(nodes)
	return slices.Concat(all, rendered, media), err
}

// describeStored takes the node or pool that has the holder's name, if there is one.
func (w *Workspace) describeStored(stored secrets.Expiry, n *profiles.Node) Expiry {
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

// Renewal chooses what to renew.
type Renewal struct {
	// Nodes are nodes and pools. Nil means all, and the administrator too.
	Nodes []*profiles.Node
	// Before leaves alone what lasts until then. Zero leaves nothing alone.
	Before time.Time
	// Authorities has those signed again too, with the keys that they have.
	Authorities bool
}

// Renew replaces certificates, their keys and tokens in the store, and returns
// the new ones. SSH host keys stay. The next render holds them.
func (w *Workspace) Renew(ctx context.Context, r Renewal) (renewed []Expiry, err error) {
	if err := secrets.Require(w.dir); err != nil {
		return nil, err
	}
	if r.Before.IsZero() {
		r.Before = w.now.AddDate(10_000, 0, 0)
	}
	var authoritiesBefore time.Time
	if r.Authorities {
		authoritiesBefore = r.Before
	}
	store, err := w.openRenewing(ctx, authoritiesBefore)
	if err != nil {
		return nil, err
	}
	if r.Nodes == nil {
		r.Nodes, err = w.Project.All(), store.RenewUser(kube.Admin, r.Before)
	}
	for _, n := range r.Nodes {
		switch {
		case err != nil:
		case ctx.Err() != nil:
			err = ctx.Err()
		case n.IsPool():
			err = store.RenewToken(n.Role.Name, r.Before)
		default:
			err = store.RenewNode(n.Name, w.Cluster.Requests(n), r.Before)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, e := range store.Issued {
		renewed = append(renewed, Expiry{Expiry: e, Token: e.Kind == secrets.KindToken})
	}
	return renewed, w.commit(store)
}
