package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/profiles"
)

// commit writes the store's new secrets, for a command that renders no config.
func (w *Workspace) commit(store *secrets.Store) error {
	if err := w.saveFirstDefaults(store); err != nil {
		return err
	}
	return w.commitStore(store)
}

// commitRender is commit for secrets that configs were made with. It writes the remembered defaults first, so that
// an interruption never leaves nodes' keys without them.
func (w *Workspace) commitRender(store *secrets.Store) error {
	if err := w.saveDefaults(w.Project.SettledText()); err != nil {
		return err
	}
	return w.commitStore(store)
}

// commitStore writes the store, and passes on its notices and warnings.
func (w *Workspace) commitStore(store *secrets.Store) error {
	var changes []string
	if secrets.IsEncrypted(w.dir) {
		changes = store.Changes()
	}
	if err := store.Commit(); err != nil {
		return err
	}
	w.Notices = append(w.Notices, store.Notices...)
	if changes != nil {
		w.Notices = append(w.Notices, "commit "+describe(changes)+", or another clone will not have the same secrets")
	}
	w.Warnings.Add(store.Warnings...)
	return nil
}

// refuseChanges fails if a render has had to make or change a secret.
func refuseChanges(store *secrets.Store) error {
	changes := store.Changes()
	if changes == nil {
		return nil
	}
	return diag.Errorf(diag.Pos{}, "frozen", "this render would write %s", describe(changes)).
		WithHint("run `imgforge render` without --frozen where secrets/ is kept, and commit it if it is encrypted").Err()
}

// describe names the first of some files, and counts the others.
func describe(files []string) string {
	if len(files) == 1 {
		return files[0]
	}
	return fmt.Sprintf("%s and %d more in secrets/", files[0], len(files)-1)
}

// saveFirstDefaults writes the remembered defaults if there are none. Call it before the store is written: once the store has
// the current format, only that file shows which release began the project.
func (w *Workspace) saveFirstDefaults(store *secrets.Store) error {
	switch {
	case w.files.Exists(profiles.SettledFileName):
		return nil
	case store.IsNew():
		return w.saveDefaults(w.Project.SettledAtStart())
	}
	return w.saveDefaults(w.Project.SettledText())
}

// saveDefaults writes the file that remembers the defaults which nodes are rendered with.
func (w *Workspace) saveDefaults(text []byte) error {
	err := writeIfChanged(w.dir, profiles.SettledFileName, text)
	// A read-only project that has all its secrets can be rendered.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		w.Notices = append(w.Notices, fmt.Sprintf("cannot update %s; render once where the project is writable, and commit it",
			profiles.SettledFileName))
		return nil
	}
	return err
}

// writeIfChanged writes a text file of the project that belongs in git, unless it has that text already.
func writeIfChanged(dir, name string, text []byte) error {
	path := filepath.Join(dir, name)
	data, _ := os.ReadFile(path) // a file that cannot be read is replaced
	if old, _ := yamlfile.PlainText(name, data); bytes.Equal(old, text) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(path, text, 0o644)
}
