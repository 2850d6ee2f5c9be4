package render

import "github.com/imgforge/imgforge/internal/secrets"

// commit keeps new secrets, and passes on what the store has to say.
func (w *Workspace) commit(store *secrets.Store) error {
	if err := w.settleAtStart(store); err != nil {
		return err
	}
	return w.commitSettled(store)
}

func (w *Workspace) commitSettled(store *secrets.Store) error {
	if err := store.Commit(); err != nil {
		return err
	}
	w.Notices = append(w.Notices, store.Notices...)
	w.Warnings.Add(store.Warnings...)
	return nil
}

// commitRender is commit for secrets that configs were made with. The defaults go
// first, so that an interruption never leaves nodes' keys without them.
func (w *Workspace) commitRender(store *secrets.Store) error {
	if err := w.settle(w.Project.SettledText()); err != nil {
		return err
	}
	return w.commitSettled(store)
}
