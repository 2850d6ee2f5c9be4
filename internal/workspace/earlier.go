package workspace

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/diff"
	"github.com/imgforge/imgforge/internal/redact"
)

// earlier is a folder that an earlier render wrote. It need not exist.
type earlier string

func (e earlier) path(name string) string { return filepath.Join(string(e), name) }

// read returns nil for a file that is absent.
func (e earlier) read(name string) ([]byte, error) {
	data, err := os.ReadFile(e.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (e earlier) nodes() (names []string) {
	entries, _ := os.ReadDir(string(e)) // a folder that cannot be read fails where it is written
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".ign"); ok && !entry.IsDir() {
			names = append(names, name)
		}
	}
	return names
}

func (e earlier) damaged(name string, err error) error {
	return diag.Errorf(diag.Pos{File: e.path(name)}, "bad-render", "this is not what `imgforge render` writes: %v", err).WithHint("remove it, or render again").Err()
}

// software returns nil if the render did not say.
func (e earlier) software() (map[string]diff.Software, error) {
	data, err := e.read(diff.SoftwareFile)
	if data == nil || err != nil {
		return nil, err
	}
	nodes, err := diff.ParseSoftware(data)
	if err != nil {
		return nil, e.damaged(diff.SoftwareFile, err)
	}
	return nodes, nil
}

// realConfig returns the name of a config that is not for review, or "".
func (e earlier) realConfig() (string, error) {
	for _, name := range e.nodes() {
		if data, err := e.read(name + ".ign"); err != nil || !bytes.Contains(data, []byte(redact.Mark)) {
			return e.path(name + ".ign"), err
		}
	}
	return "", nil
}
