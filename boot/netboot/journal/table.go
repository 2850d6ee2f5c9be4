package journal

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/gitignore"
)

// Table is the name of a small JSON file beside the journal, which maps names to entries.
type Table[T any] string

const tableVersion = 1

type tableFile[T any] struct {
	Version int          `json:"version"`
	Entries map[string]T `json:"entries"`
}

// Read returns the entries of the project in dir, which need not have the file.
func (t Table[T]) Read(dir string) (map[string]T, error) {
	data, err := os.ReadFile(filepath.Join(dir, Folder, string(t)))
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]T{}, nil
	} else if err != nil {
		return nil, err
	}
	var file tableFile[T]
	at := diag.Pos{File: Folder + "/" + string(t)}
	switch err := json.Unmarshal(data, &file); {
	case file.Version > tableVersion:
		return nil, diag.Errorf(at, "format-version",
			"this imgforge reads version %d of this file, not %d", tableVersion, file.Version).
			WithHint("upgrade imgforge").Err()
	case err != nil || file.Version != tableVersion || file.Entries == nil:
		return nil, diag.Errorf(at, "damaged-journal", "this file cannot be read").
			WithHint("restore it, or delete it to forget what it held").Err()
	}
	return file.Entries, nil
}

// Update lets change edit the entries, and saves them unless change fails. No other update runs meanwhile.
func (t Table[T]) Update(ctx context.Context, dir string, change func(entries map[string]T) error) error {
	folder := filepath.Join(dir, Folder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	unlock, err := atomicfile.Lock(ctx, folder)
	if err != nil {
		return err
	}
	defer unlock()
	if err := gitignore.Folder(folder); err != nil {
		return err
	}
	entries, err := t.Read(dir)
	if err != nil {
		return err
	}
	if err := change(entries); err != nil {
		return err
	}
	return atomicfile.WriteJSON(filepath.Join(folder, string(t)), tableFile[T]{tableVersion, entries}, 0o600)
}
