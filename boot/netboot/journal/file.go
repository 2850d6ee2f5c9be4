package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/imgforge/imgforge/internal/diag"
)

// size returns the size of the file at the journal's path. It fails if that file has been deleted or replaced.
func (j *Journal) size() (int64, error) {
	info, err := os.Stat(j.path)
	if err != nil {
		return 0, err
	}
	if !os.SameFile(info, j.info) {
		return 0, fmt.Errorf("%s was replaced while it was in use: restart the server", j.path)
	}
	return info.Size(), j.syncError
}

func (j *Journal) flock(how int) error {
	for {
		err := syscall.Flock(int(j.file.Fd()), how)
		if err == nil {
			return nil
		} else if !errors.Is(err, syscall.EINTR) {
			return fmt.Errorf("lock %s: %w", j.path, err)
		}
	}
}

// update runs work, which may append lines, with the state up to date and all other goroutines and processes locked out.
func (j *Journal) update(work func() error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.flock(syscall.LOCK_EX); err != nil {
		return err
	}
	defer j.flock(syscall.LOCK_UN)
	torn, err := j.catchUp()
	if err == nil && torn {
		// The writer of the unfinished line died or failed, and so never acted on the event.
		err = j.file.Truncate(j.offset)
	}
	if err == nil && j.lacksNewline {
		_, err = j.file.WriteString("\n")
		if err == nil {
			_, err = j.catchUp()
		}
	}
	if err != nil {
		return err
	}
	return work()
}

// catchUp applies the lines that others have appended, and reports whether an unfinished ("torn") line follows them.
func (j *Journal) catchUp() (torn bool, err error) {
	size, err := j.size()
	unread := size - j.offset
	if err != nil || unread == 0 {
		return false, err
	} else if unread < 0 {
		return false, fmt.Errorf("%s was shortened while it was in use: restart the server", j.path)
	}
	reader := bufio.NewReader(io.NewSectionReader(j.file, j.offset, unread))
	for {
		line, err := reader.ReadBytes('\n')
		if err == io.EOF && !json.Valid(line) {
			return len(line) > 0, nil
		} else if err != nil && err != io.EOF {
			return false, err
		}
		if err := j.applyLine(line); err != nil {
			return false, err
		}
		if !j.lacksNewline {
			j.lines++
		}
		j.lacksNewline = err == io.EOF
		j.offset += int64(len(line))
	}
}

func (j *Journal) applyLine(line []byte) error {
	at := diag.Pos{File: Folder + "/" + fileName, Line: j.lines + 1}
	var h header
	var e Event
	switch {
	case j.lines > 0 && len(bytes.TrimSpace(line)) == 0:
		return nil
	case j.lines > 0 && json.Unmarshal(line, &e) == nil && j.state.apply(e):
		return nil
	case j.lines == 0 && json.Unmarshal(line, &h) == nil && h.Version == formatVersion:
		return nil
	case h.Version > formatVersion:
		return diag.Errorf(at, "format-version", "this imgforge reads journals of version %d, not %d", formatVersion, h.Version).
			WithHint("upgrade imgforge").Err()
	}
	return diag.Errorf(at, "damaged-journal", "this line of the journal cannot be read").
		WithHint("mend it, or restore the file; " +
			"without the line, a config might be released again or a machine reinstalled").Err()
}

func (j *Journal) write(e Event) error {
	e.Time, e.Until = e.Time.UTC(), e.Until.UTC()
	if err := j.writeLine(e); err != nil {
		return err
	}
	j.state.apply(e)
	return nil
}

func (j *Journal) writeLine(value any) error {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = j.file.Write(append(line, '\n'))
	j.writeFailed = err != nil
	if err != nil {
		return err
	}
	j.lines++
	j.offset += int64(len(line)) + 1
	return nil
}

// sync returns once all that has been written is on disk.
func (j *Journal) sync() error {
	if j.syncError == nil {
		j.syncError = j.file.Sync()
	}
	return j.syncError
}
