// Package stamps remembers files' digests, so that a file is read again only if
// it has been touched.
package stamps

import (
	"crypto/sha256"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/fileinfo"
)

// Cache is a set of remembered digests. It is safe for concurrent use.
type Cache struct {
	file    string
	mu      sync.Mutex
	known   map[uint64]entry // by inode, so that hard links share an entry
	changed bool
}

type entry struct {
	Stamp  stamp
	SHA256 string
	Path   string // one of the file's names
}

// stamp tells whether a file has changed. It includes the inode's change time, which, unlike the modification
// time, no program can set back.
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

// Open reads the cache from file. If that file is missing or damaged, the cache starts empty.
func Open(file string) *Cache {
	c := &Cache{file: file}
	data, _ := os.ReadFile(file)
	saved, _ := stampOf(file)
	if json.Unmarshal(data, &c.known) != nil || c.known == nil {
		c.known = map[uint64]entry{}
	}
	// A file that changed in the clock tick in which the cache was saved may have changed again, with the same stamp.
	maps.DeleteFunc(c.known, func(_ uint64, e entry) bool { return e.Stamp.Changed >= saved.Modified })
	return c
}

// Digest returns a file's SHA-256 in hex, and its size.
func (c *Cache) Digest(path string) (string, int64, error) {
	now, err := stampOf(path)
	if err != nil {
		return "", 0, err
	}
	c.mu.Lock()
	e := c.known[now.Inode]
	c.mu.Unlock()
	if e.Stamp == now {
		return e.SHA256, now.Size, nil
	}
	digest, err := fileinfo.Digest(path, sha256.New())
	if err != nil {
		return "", 0, err
	}
	c.put(entry{now, digest, path})
	return digest, now.Size, nil
}

// Has reports whether a file exists and has that digest.
func (c *Cache) Has(path, digest string) bool {
	have, _, err := c.Digest(path)
	return err == nil && have == digest
}

// Note records the digest of a file that the caller has just written, linked or moved.
func (c *Cache) Note(path, digest string) error {
	now, err := stampOf(path)
	if err == nil {
		c.put(entry{now, digest, path})
	}
	return err
}

func (c *Cache) put(e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.Path, _ = filepath.Abs(e.Path) // the next process may start elsewhere
	c.known[e.Stamp.Inode], c.changed = e, true
}

// Save writes the cache if it has new entries. It leaves out files that have since changed or gone.
func (c *Cache) Save() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.changed {
		return nil
	}
	maps.DeleteFunc(c.known, func(_ uint64, e entry) bool {
		now, err := stampOf(e.Path)
		return err != nil || now != e.Stamp
	})
	data, err := json.Marshal(c.known)
	if err != nil {
		return err
	}
	c.changed = false
	return atomicfile.Write(c.file, data, 0o644)
}
