package render

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/kube"
)

// Renewal chooses what to renew.
type Renewal struct {
	// Nodes are nodes and pools. Nil means all, and the administrator too.
	Nodes []*profiles.Node
	// Before limits the renewal to what expires before this time. Zero renews everything.
	Before time.Time
	// Authorities renews the authorities' certificates too. They keep their keys.
	Authorities bool
}

// Renew replaces certificates, their keys and tokens in the store, and returns
// the new ones. SSH host keys stay. The next render holds them.
func (w *Workspace) Renew(ctx context.Context, r Renewal) ([]secrets.Expiry, error) {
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
	return store.Issued, w.commit(store)
}

// limitsOfBoot returns the credentials that must be valid when a node's config boots.
func (w *Workspace) limitsOfBoot(n *profiles.Node, s kube.Secrets) []secrets.Credential {
	if w.Cluster.RenewsItself(n) {
		return slices.Collect(maps.Values(s.Authorities))
	}
	return slices.Collect(maps.Values(s.Credentials))
}
