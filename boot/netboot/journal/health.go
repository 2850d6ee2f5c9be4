package journal

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/atomicfile"
)

// padding is test data that is longer than any event. If it is left in the journal, the next writer removes it as an
// unfinished line.
var padding = bytes.Repeat([]byte(" "), 4096)

// Check reports whether the journal can still be read and written.
func (j *Journal) Check() error {
	if err := j.checkRoom(); err != nil {
		return err
	}
	return j.update(func() error {
		if !j.writeFailed {
			return nil
		}
		// Only a write can show that the fault has passed.
		_, err := j.file.Write(padding)
		err = errors.Join(err, j.file.Truncate(j.offset))
		j.writeFailed = err != nil
		return err
	})
}

// checkRoom tests for free space. It writes to a separate file, because a program that follows the journal would read
// all of it again each time that it shrank.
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
