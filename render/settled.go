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
	"github.com/imgforge/imgforge/profiles"
)

// settleAtStart comes before the store is written. After that, nothing else would show which release began the project.
func (w *Workspace) settleAtStart(store *secrets.Store) error {
	switch {
	case w.files.Exists(profiles.SettledFileName):
		return nil
	case store.IsNew():
		return w.settle(w.Project.SettledAtStart())
	}
	return w.settle(w.Project.SettledText())
}

// settle remembers the values that nodes are rendered with.
func (w *Workspace) settle(text []byte) error {
	path := filepath.Join(w.dir, profiles.SettledFileName)
	if old, problems := w.files.ReadText(profiles.SettledFileName, diag.Pos{}); problems == nil && bytes.Equal(old, text) {
		return nil
	}
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = atomicfile.Write(path, text, 0o644)
	}
	// A read-only project that has all its secrets can be rendered.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		w.Notices = append(w.Notices, fmt.Sprintf("cannot update %s; render once where the project is writable, and commit it",
			profiles.SettledFileName))
		return nil
	}
	return err
}
