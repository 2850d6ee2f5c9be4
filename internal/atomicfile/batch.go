package atomicfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/imgforge/imgforge/internal/fileinfo"
)

// fewFiles is how many files are flushed one by one; more are flushed together.
const fewFiles = 32

// Batch replaces many files in one folder. None changes until all are on disk,
// so a full disk or an error in the input leaves every file as it was.
type Batch struct {
	dir, staging string
	names        []string
}

// NewBatch starts a batch in dir. Defer Discard straight away.
func NewBatch(dir string) *Batch { return &Batch{dir: dir} }

// Add stages a file, and reports whether it differs from the one in place.
// A file that does not differ is left untouched.
func (b *Batch) Add(name string, data []byte, perm fs.FileMode) (changed bool, err error) {
	final := filepath.Join(b.dir, name)
	if hasContents(final, data, perm) {
		return false, nil
	}
	if b.staging == "" {
		b.staging, err = os.MkdirTemp(b.dir, tempPrefix)
	}
	if err == nil {
		err = writeNew(b.staged(len(b.names)), data, perm, len(b.names) < fewFiles)
	}
	if err != nil {
		return false, fmt.Errorf("write %s: %w", final, fileinfo.Cause(err))
	}
	b.names = append(b.names, name)
	return true, nil
}

func (b *Batch) staged(i int) string { return filepath.Join(b.staging, strconv.Itoa(i)) }

func hasContents(path string, data []byte, perm fs.FileMode) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode() != perm || info.Size() != int64(len(data)) {
		return false
	}
	old, err := os.ReadFile(path)
	return err == nil && bytes.Equal(old, data)
}

func writeNew(path string, data []byte, perm fs.FileMode, flush bool) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil {
		err = f.Chmod(perm)
	}
	if err == nil && flush {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// Commit gives the staged files their names.
func (b *Batch) Commit() error {
	if len(b.names) == 0 {
		return nil
	}
	if len(b.names) > fewFiles {
		if err := SyncFilesystem(b.staging); err != nil {
			return fmt.Errorf("write %s: %w", b.dir, err)
		}
	}
	for i, name := range b.names {
		if err := os.Rename(b.staged(i), filepath.Join(b.dir, name)); err != nil {
			return fmt.Errorf("write %s: %w", filepath.Join(b.dir, name), fileinfo.Cause(err))
		}
	}
	return SyncDir(b.dir)
}

// Discard removes whatever was not committed.
func (b *Batch) Discard() {
	if b.staging != "" {
		_ = os.RemoveAll(b.staging)
	}
}
