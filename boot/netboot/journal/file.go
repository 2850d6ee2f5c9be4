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

// size looks at the path, so that a journal that was deleted is not taken for a live one.
func (j *Journal) size() (int64, error) {
	if err := j.failed.Load(); err != nil {
		return 0, *err
	}
	info, err := os.Stat(j.path)
	if err != nil {
		return 0, err
	}
	if !os.SameFile(info, j.info) {
		return 0, fmt.Errorf("%s was replaced while it was in use: restart the server", j.path)
	}
	return info.Size(), nil
}

func (j *Journal) flock(how int) error {
	for {
		if err := syscall.Flock(int(j.file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// refresh reads what others have written.
func (j *Journal) refresh() error {
	if err := j.flock(syscall.LOCK_SH); err != nil {
		return fmt.Errorf("lock %s: %w", j.path, err)
	}
	_, err := j.catchUp()
	return errors.Join(err, j.flock(syscall.LOCK_UN))
}

// locked runs work with the state up to date and other processes kept out.
func (j *Journal) locked(work func() error) error {
	if err := j.flock(syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", j.path, err)
	}
	defer j.flock(syscall.LOCK_UN)
	torn, err := j.catchUp()
	if err == nil && torn {
		// Its writer died or failed, and so never acted on it.
		err = j.file.Truncate(j.offset.Load())
	}
	if err == nil && j.unended {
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

// catchUp applies the whole lines that are new, and reports whether part of one follows.
func (j *Journal) catchUp() (torn bool, err error) {
	size, err := j.size()
	unread := size - j.offset.Load()
	if err != nil || unread == 0 {
		return false, err
	} else if unread < 0 {
		return false, fmt.Errorf("%s was shortened while it was in use: restart the server", j.path)
	}
	reader := bufio.NewReader(io.NewSectionReader(j.file, j.offset.Load(), unread))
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
		if !j.unended {
			j.lines++
		}
		j.unended = err == io.EOF
		j.offset.Add(int64(len(line)))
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
		WithHint(
			"mend it, or restore the file; without the line, a config might be released again or a machine reinstalled").Err()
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
	j.offset.Add(int64(len(line)) + 1)
	return nil
}

// sync returns once all that was written before is on disk. Callers that wait together share a flush.
func (j *Journal) sync() error {
	wanted := j.offset.Load()
	j.syncing.Lock()
	defer j.syncing.Unlock()
	if err := j.failed.Load(); err != nil {
		return *err
	}
	if j.synced >= wanted {
		return nil
	}
	reached := j.offset.Load()
	if err := j.file.Sync(); err != nil {
		j.failed.Store(&err)
		return err
	}
	j.synced = reached
	return nil
}
