package nodetest

import (
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render"
)

// Rotate stores the next phase of a rotation in a project's secrets, or after the last phase its end.
func Rotate(t testing.TB, dir string, subject secrets.Subject) {
	t.Helper()
	w, err := render.Open(dir, dir+"/out", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	err = w.ChangeSecrets(t.Context(), func(store *secrets.Store) error {
		r, err := store.NewRotation(subject, nil)
		if err != nil {
			return err
		} else if store.Rotations.Current == nil {
			return store.Begin(r)
		}
		return store.Advance(r)
	})
	if err != nil {
		t.Fatal(err)
	}
}
