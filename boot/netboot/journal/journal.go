// Package journal keeps what network boot has done, as one file of JSON lines
// that is both the audit log and the state. Servers and commands may use it at
// the same time: each appends under a lock, having read what the others wrote.
package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/imgforge/imgforge/internal/atomicfile"
)

// Folder holds the journal in a project. It is apart from out/, which users delete.
const Folder = "state"

const (
	fileName      = "netboot.jsonl"
	formatVersion = 1
)

// header is the first line.
type header struct {
	Version int `json:"version"`
}

// Journal is an open journal. Its methods may be called at the same time.
type Journal struct {
	path string
	file *os.File
	info fs.FileInfo

	mu     sync.Mutex
	state  State
	lines  int
	offset atomic.Int64 // the end of the last whole line that is in state
	// unended says that this line lacks its line break, as after an editor.
	unended bool
	// writeFailed says that the last write did.
	writeFailed bool
	floods      floods

	syncing sync.Mutex
	synced  int64
	failed  atomic.Pointer[error] // after a failed flush nothing is known of the file
}

// Open opens the journal of the project in dir, making it if there is none.
func Open(dir string) (*Journal, error) {
	folder := filepath.Join(dir, Folder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	j, err := open(dir, os.O_RDWR|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	if err := j.locked(func() error { return j.start(dir) }); err != nil {
		j.file.Close()
		return nil, err
	}
	return j, nil
}

func open(dir string, flags int) (*Journal, error) {
	j := &Journal{path: filepath.Join(dir, Folder, fileName), state: newState()}
	var err error
	if j.file, err = os.OpenFile(j.path, flags, 0o600); err != nil {
		return nil, err
	}
	if j.info, err = j.file.Stat(); err != nil {
		j.file.Close()
		return nil, err
	}
	return j, nil
}

// start writes the header of a new journal.
func (j *Journal) start(dir string) error {
	if j.lines > 0 {
		return nil
	}
	if err := atomicfile.Write(filepath.Join(dir, Folder, ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return err
	}
	return errors.Join(j.writeLine(header{formatVersion}), j.sync(), atomicfile.SyncDir(dir))
}

// Read returns the state of the project in dir, and writes nothing.
func Read(dir string) (*State, error) {
	j, err := open(dir, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return new(newState()), nil
	} else if err != nil {
		return nil, err
	}
	defer j.file.Close()
	return j.State()
}

// Exists reports whether the project in dir has a journal.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, Folder, fileName))
	return err == nil
}

// Append records events in the journal of the project in dir.
func Append(dir string, events ...Event) error {
	j, err := Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(j.Append(events...), j.Close())
}

// State returns a copy of the present state.
func (j *Journal) State() (*State, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.refresh(); err != nil {
		return nil, err
	}
	return j.state.Clone(), nil
}

// Append records events that depend on no state, and returns once they are on disk.
func (j *Journal) Append(events ...Event) error {
	j.mu.Lock()
	err := j.locked(func() error {
		for _, e := range events {
			if err := j.write(e); err != nil {
				return err
			}
		}
		return nil
	})
	j.mu.Unlock()
	if err != nil {
		return err
	}
	return j.sync()
}

// Decision is the event that follows from a state, if any.
type Decision struct {
	Event
	// Routine is set if no later decision depends on the event. Of a flood of
	// such events that are alike, only the first are written, and the rest counted.
	Routine bool
}

// Decide records what decide makes of the present state, which nobody can change
// in between. decide may be called twice. It returns once the event is safe.
func (j *Journal) Decide(decide func(*State) Decision) (d Decision, written bool, err error) {
	size, err := j.size() // outside the lock, as most requests end at a count
	if err != nil {
		return d, false, err
	}
	j.mu.Lock()
	if size == j.offset.Load() {
		d = decide(&j.state)
		if d.Kind == "" || d.Routine && j.floods.absorb(d.Event) {
			j.mu.Unlock()
			return d, false, nil
		}
	}
	err = j.locked(func() error {
		d = decide(&j.state)
		if d.Kind == "" || d.Routine && j.floods.absorb(d.Event) {
			return nil
		}
		j.floods.note(d.Event)
		written = true
		return j.write(d.Event)
	})
	j.mu.Unlock()
	// Progress is only shown, so it can wait for the next flush.
	if progress := (d.Kind == Asked || d.Kind == Booting) && !d.Alarm; err == nil && written && !progress {
		err = j.sync()
	}
	return d, written && err == nil, err
}

// Flush writes the counts of floods, and lets their events be written again.
// A server calls it every minute.
func (j *Journal) Flush() error {
	j.mu.Lock()
	counts := j.floods.drain()
	j.mu.Unlock()
	if len(counts) == 0 {
		return j.sync()
	}
	return j.Append(counts...)
}

// Close flushes and closes the journal.
func (j *Journal) Close() error { return errors.Join(j.Flush(), j.file.Close()) }
