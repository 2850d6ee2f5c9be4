package journal

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/atomicfile"
)

// padding is longer than an event. In the journal it reads as a torn line, which the next writer removes.
var padding = bytes.Repeat([]byte(" "), 4096)

// Check reports whether the journal can still be read and written.
func (j *Journal) Check() error {
	if err := j.checkRoom(); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.writeFailed {
		return j.refresh()
	}
	// Only a write can show that the fault has passed.
	return j.locked(func() error {
		_, err := j.file.Write(padding)
		err = errors.Join(err, j.file.Truncate(j.offset.Load()))
		j.writeFailed = err != nil
		return err
	})
}

// checkRoom writes to a file of its own, as programs that follow the journal would read all of it again if it shrank.
func (j *Journal) checkRoom() error {
	probe, err := atomicfile.Create(j.path, 0o600)
	if err != nil {
		return err
	}
	defer probe.Discard()
	if _, err := probe.Write(padding); err != nil {
		return fmt.Errorf("write to %s: %w", filepath.Dir(j.path), errors.Unwrap(err))
	}
	return nil
}
