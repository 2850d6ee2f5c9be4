package render

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/redact"
)

// Folder is a folder that an earlier render wrote. It need not exist.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Read returns nil for a file that is absent.
func (f Folder) Read(name string) ([]byte, error) {
	data, err := os.ReadFile(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Nodes returns the names of the nodes and pools that have a config in the folder.
func (f Folder) Nodes() (names []string) {
	entries, _ := os.ReadDir(string(f)) // if the folder cannot be read, writing to it reports the error
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".ign"); ok && !entry.IsDir() {
			names = append(names, name)
		}
	}
	return names
}

// Damaged returns the error for a file of the folder that cannot be understood.
func (f Folder) Damaged(name string, err error) error {
	return diag.Errorf(diag.Pos{File: f.path(name)}, "bad-render", "this is not what `imgforge render` writes: %v", err).
		WithHint("remove it, or render again").Err()
}

// Software returns the software of each rendered node, or nil if the folder has no SoftwareFile.
func (f Folder) Software() (map[string]Software, error) {
	data, err := f.Read(SoftwareFile)
	if data == nil || err != nil {
		return nil, err
	}
	nodes, err := parseSoftware(data)
	if err != nil {
		return nil, f.Damaged(SoftwareFile, err)
	}
	return nodes, nil
}

// realConfig returns the path of a config that has real secrets, or "" if all were rendered with --no-secrets.
func (f Folder) realConfig() (string, error) {
	for _, name := range f.Nodes() {
		if data, err := f.Read(name + ".ign"); err != nil || !bytes.Contains(data, []byte(redact.Mark)) {
			return f.path(name + ".ign"), err
		}
	}
	return "", nil
}
