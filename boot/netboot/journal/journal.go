// Package journal records what network boot has done, in one file of JSON lines that is both the audit log and the
// state. Servers and commands may use the file at the same time: each takes a lock, reads what the others wrote, and
// then appends.
//
// This package is for imgforge's own commands, and may change in any release.
package journal

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/fileinfo"
)

// Folder is the project's folder that holds the journal. It is outside out/, which users delete.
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

	mu      sync.Mutex // guards all that follows
	state   State
	limiter rateLimiter
	lines   int
	offset  int64 // the end of the last whole line that has been applied to state
	// lacksNewline says that this last line has no line break, as some editors leave it.
	lacksNewline bool
	// writeFailed says that the latest write failed.
	writeFailed bool
	// syncError is that of a failed fsync. The file's contents are then unknown, so every later call fails too.
	syncError error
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
	if err := j.update(func() error { return j.start(dir) }); err != nil {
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
func Exists(dir string) bool { return fileinfo.Exists(filepath.Join(dir, Folder, fileName)) }

// Append records events in the journal of the project in dir.
func Append(dir string, events ...Event) error {
	j, err := Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(j.Append(events...), j.Close())
}

// State returns a copy of the present state, which later events leave alone.
func (j *Journal) State() (*State, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.flock(syscall.LOCK_SH); err != nil {
		return nil, err
	}
	defer j.flock(syscall.LOCK_UN)
	if _, err := j.catchUp(); err != nil {
		return nil, err
	}
	s := &j.state
	return &State{maps.Clone(s.Nodes), maps.Clone(s.Unknown), s.Until, maps.Clone(s.releasedAs)}, nil
}

// Append records events that depend on no state, and returns once they are on disk.
func (j *Journal) Append(events ...Event) error {
	return j.update(func() error {
		for _, e := range events {
			if err := j.write(e); err != nil {
				return err
			}
		}
		return j.sync()
	})
}

// Decision is the event that follows from a state, if any.
type Decision struct {
	Event
	// Routine says that no later decision depends on the event. Of many similar routine events, only the first few are
	// written, and the rest are counted.
	Routine bool
}

// Decide calls decide with the present state and records its decision, while nobody else can change the state.
// It reports whether the event was written. An event that later decisions depend on is then on disk.
func (j *Journal) Decide(decide func(*State) Decision) (d Decision, written bool, err error) {
	err = j.update(func() error {
		d = decide(&j.state)
		if d.Kind == "" || d.Routine && j.limiter.suppress(d.Event) {
			return nil
		}
		j.limiter.noteWritten(d.Event)
		written = true
		err := j.write(d.Event)
		// Progress is only shown to the user, so it can wait for the next flush.
		isProgress := (d.Kind == Asked || d.Kind == Booting) && !d.Alarm
		if err != nil || isProgress {
			return err
		}
		return j.sync()
	})
	return d, written && err == nil, err
}

// Flush writes the counts of suppressed events, resets the rate limits, and returns once every event is on disk.
// A server calls it every minute.
func (j *Journal) Flush() error {
	j.mu.Lock()
	counts := j.limiter.drain()
	err := j.sync()
	j.mu.Unlock()
	if len(counts) == 0 {
		return err
	}
	return j.Append(counts...)
}

// Close flushes and closes the journal.
func (j *Journal) Close() error { return errors.Join(j.Flush(), j.file.Close()) }
