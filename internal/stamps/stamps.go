// Package stamps remembers files' digests, so that a file is read again only if
// it has been touched.
package stamps

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/imgforge/imgforge/internal/atomicfile"
)

// Book is a set of remembered digests. It is safe for concurrent use.
type Book struct {
	file    string
	mu      sync.Mutex
	known   map[uint64]entry // by inode, so hard links share one
	changed bool
}

type entry struct {
	Stamp  stamp
	SHA256 string
	Path   string // one of its names
}

// stamp has the inode's change time, which unlike its modification time cannot
// be set back.
type stamp struct {
	Inode                   uint64
	Size, Modified, Changed int64
}

func stampOf(path string) (stamp, error) {
	var s unix.Stat_t
	if err := unix.Stat(path, &s); err != nil {
		return stamp{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return stamp{s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano()}, nil
}

// Open reads the book in file. One that is missing or damaged starts empty.
func Open(file string) *Book {
	b := &Book{file: file}
	data, _ := os.ReadFile(file)
	own, _ := stampOf(file)
	if json.Unmarshal(data, &b.known) != nil || b.known == nil {
		b.known = map[uint64]entry{}
	}
	// A file stamped in the same tick as the book may have changed within it.
	maps.DeleteFunc(b.known, func(_ uint64, e entry) bool { return e.Stamp.Changed >= own.Modified })
	return b
}

// Digest returns a file's SHA-256 in hex, and its size.
func (b *Book) Digest(path string) (string, int64, error) {
	now, err := stampOf(path)
	if err != nil {
		return "", 0, err
	}
	b.mu.Lock()
	e := b.known[now.Inode]
	b.mu.Unlock()
	if e.Stamp == now {
		return e.SHA256, now.Size, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return "", 0, err
	}
	e = entry{now, hex.EncodeToString(sum.Sum(nil)), path}
	b.put(e)
	return e.SHA256, now.Size, nil
}

// Has reports whether a file exists and has that digest.
func (b *Book) Has(path, digest string) bool {
	have, _, err := b.Digest(path)
	return err == nil && have == digest
}

// Note records the digest of a file that the caller has just written, linked or moved.
func (b *Book) Note(path, digest string) error {
	now, err := stampOf(path)
	if err == nil {
		b.put(entry{now, digest, path})
	}
	return err
}

func (b *Book) put(e entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e.Path, _ = filepath.Abs(e.Path) // the next process may start elsewhere
	b.known[e.Stamp.Inode], b.changed = e, true
}

// Save writes the book if it has learnt anything, without the files that are gone.
func (b *Book) Save() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.changed {
		return nil
	}
	maps.DeleteFunc(b.known, func(_ uint64, e entry) bool {
		now, err := stampOf(e.Path)
		return err != nil || now != e.Stamp
	})
	data, err := json.Marshal(b.known)
	if err != nil {
		return err
	}
	b.changed = false
	return atomicfile.Write(b.file, data, 0o644)
}
