package render

import (
	"context"

	"github.com/imgforge/imgforge/internal/secrets"
)

// ExpectRotation lets cluster.yaml name another authority of the user's own than the store has, as it does just before that
// subject is rotated.
func (w *Workspace) ExpectRotation(subject secrets.Subject) { w.rotating = subject }

// WithSecrets locks and opens a store that exists, and calls use. It keeps only what use commits.
func (w *Workspace) WithSecrets(ctx context.Context, use func(*secrets.Store) error) error {
	if err := secrets.Require(w.dir); err != nil {
		return err
	}
	store, err := w.openSecrets(ctx)
	if err != nil {
		return err
	}
	return use(store)
}

// ChangeSecrets is WithSecrets for a caller that commits the store.
func (w *Workspace) ChangeSecrets(ctx context.Context, change func(*secrets.Store) error) error {
	w.ignoreOwnKeys(ctx)
	return w.WithSecrets(ctx, func(store *secrets.Store) error {
		if err := w.saveFirstDefaults(store); err != nil {
			return err
		}
		return change(store)
	})
}
