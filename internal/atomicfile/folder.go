package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/fileinfo"
)

// TempDir makes a folder in dir for unfinished work. Sweep removes it if the
// caller is killed before it can.
func TempDir(dir string) (string, error) {
	temp, err := os.MkdirTemp(dir, tempPrefix)
	if err != nil {
		return "", fmt.Errorf("write to %s: %w", dir, fileinfo.Cause(err))
	}
	return temp, nil
}

// SyncDir makes the names in a folder durable.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync()
}

// WriteFolder creates the folder path with the files in it, readable by its owner only.
// The folder appears with all of the files or not at all.
func WriteFolder(path string, files map[string][]byte) error {
	staging, err := os.MkdirTemp(filepath.Dir(path), tempPrefix)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, fileinfo.Cause(err))
	}
	defer os.RemoveAll(staging)
	for name, data := range files {
		if err := writeNew(filepath.Join(staging, name), data, 0o600, true); err != nil {
			return fmt.Errorf("write %s: %w", filepath.Join(path, name), fileinfo.Cause(err))
		}
	}
	err = SyncDir(staging)
	if err == nil {
		err = os.Rename(staging, path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, fileinfo.Cause(err))
	}
	return SyncDir(filepath.Dir(path))
}
