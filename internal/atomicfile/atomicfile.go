// Package atomicfile writes files that appear whole or not at all, and locks
// folders between processes.
package atomicfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/imgforge/imgforge/internal/fileinfo"
)

// tempPrefix starts the name of every unfinished file.
const tempPrefix = ".imgforge-tmp-"

// TempPattern is a glob that matches the name of every unfinished file.
const TempPattern = tempPrefix + "*"

// File is an unfinished file. Nothing is at its final name until Commit.
type File struct {
	*os.File
	final string
}

// Create starts a file that will replace path, with exactly the mode perm.
// Defer Discard straight away.
func Create(path string, perm fs.FileMode) (*File, error) {
	temp, err := os.CreateTemp(filepath.Dir(path), tempPrefix)
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, fileinfo.Cause(err))
	}
	f := &File{temp, path}
	if err := temp.Chmod(perm); err != nil {
		f.Discard()
		return nil, fmt.Errorf("write %s: %w", path, fileinfo.Cause(err))
	}
	return f, nil
}

// Commit makes the file durable under its final name.
func (f *File) Commit() error {
	err := errors.Join(f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), f.final)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", f.final, fileinfo.Cause(err))
	}
	return SyncDir(filepath.Dir(f.final))
}

// Discard removes the file unless it was committed.
func (f *File) Discard() {
	_ = f.Close()
	_ = os.Remove(f.Name())
}

// Write replaces path with data, durably.
func Write(path string, data []byte, perm fs.FileMode) error {
	f, err := Create(path, perm)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(data); err != nil {
		return fmt.Errorf("write %s: %w", path, fileinfo.Cause(err))
	}
	return f.Commit()
}

// Sweep removes the unfinished files that a killed process left in dir. The
// caller must hold the lock that every writer to dir takes.
func Sweep(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// WriteJSON is Write for a value as indented JSON.
func WriteJSON(path string, value any, perm fs.FileMode) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'), perm)
}
