package store

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/registry"
)

// Version is the format that this release reads and writes.
const Version = 1

const (
	indexName = "bundle.json"
	filesDir  = "sha256/"
)

// index is a bundle's first member. It lists all the others.
type index struct {
	Version int     `json:"version"`
	Lock    entry   `json:"lock"`
	Files   []entry `json:"files"`
}

type entry struct {
	Name   string `json:"name"` // for people
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`

	path string
}

// Summary describes a bundle.
type BundleSummary struct {
	Files  int    `json:"files"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"` // of the whole bundle
}

// Create fetches all that the lock names, with the given ones of the release's
// artifacts, and writes the bundle to path. The same lock gives the same bytes.
func CreateBundle(
	ctx context.Context, path string, files *Store, lock *lockfile.Lock, artifacts []string,
) (BundleSummary, error) {
	out, err := atomicfile.Create(path, 0o644)
	if err != nil {
		return BundleSummary{}, err
	}
	defer out.Discard()
	entries, err := gather(ctx, files, lock, artifacts)
	if err != nil {
		return BundleSummary{}, err
	}
	digest := newTally()
	buffer := bufio.NewWriterSize(io.MultiWriter(out, digest), 1<<20)
	err = write(ctx, buffer, lock, entries)
	if err == nil {
		err = buffer.Flush()
	}
	if err != nil {
		return BundleSummary{}, fmt.Errorf("write %s: %w", path, err)
	}
	return digest.summary(len(entries)), out.Commit()
}

// gather returns the files sorted by digest, each once.
func gather(ctx context.Context, files *Store, lock *lockfile.Lock, artifacts []string) ([]entry, error) {
	var mu sync.Mutex
	var entries []entry
	add := func(name, path string, err error) error {
		if err != nil {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		entries = append(entries, entry{name, filepath.Base(path), info.Size(), path})
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetch.Parallel)
	file := func(name string, get func() (string, error)) {
		group.Go(func() error {
			path, err := get()
			return add(name, path, err)
		})
	}
	for _, name := range artifacts {
		file(name, func() (string, error) { return files.Artifact(ctx, name) })
		if a, _ := lock.Artifact(name); a.Signature != "" {
			file(name+".sig", func() (string, error) { return files.Signature(ctx, a) })
		}
	}
	for _, p := range lock.Packages {
		file(p.ID(), func() (string, error) { return files.RPM(ctx, p) })
	}
	for _, d := range lock.Downloads {
		file(d.URL, func() (string, error) { return files.Download(ctx, d) })
	}
	image := func(reference string, get func() (*registry.Image, error)) {
		group.Go(func() error {
			pulled, err := get()
			if err != nil {
				return err
			}
			for _, blob := range pulled.Blobs() {
				err = add(reference, blob.Path, err)
			}
			return err
		})
	}
	image(lock.OS.Image.Reference, func() (*registry.Image, error) { return files.Base(ctx) })
	for _, locked := range lock.Images {
		image(locked.Reference, func() (*registry.Image, error) { return files.Image(ctx, locked) })
	}
	err := group.Wait()
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.SHA256+a.Name, b.SHA256+b.Name) })
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.SHA256 == b.SHA256 }), err
}

func write(ctx context.Context, w io.Writer, lock *lockfile.Lock, entries []entry) error {
	text, err := lock.Marshal()
	if err != nil {
		return err
	}
	lockEntry := entry{Name: lockfile.FileName, SHA256: fmt.Sprintf("%x", sha256.Sum256(text)), Size: int64(len(text))}
	listing, err := json.MarshalIndent(index{Version, lockEntry, entries}, "", "  ")
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, member := range [][2]string{{indexName, string(listing)}, {lockfile.FileName, string(text)}} {
		if err := writeMember(archive, member[0], int64(len(member[1])), strings.NewReader(member[1])); err != nil {
			return err
		}
	}
	for _, e := range entries {
		if err := writeFile(ctx, archive, e); err != nil {
			return err
		}
	}
	return archive.Close()
}

// writeFile hashes once more, as a fault found beyond the air gap costs a journey.
func writeFile(ctx context.Context, archive *tar.Writer, e entry) error {
	f, err := os.Open(e.path)
	if err != nil {
		return err
	}
	defer f.Close()
	digest := newTally()
	if err := writeMember(archive, filesDir+e.SHA256, e.Size, io.TeeReader(cancellable{ctx, f}, digest)); err != nil {
		return err
	}
	if digest.summary(1).SHA256 != e.SHA256 {
		return fmt.Errorf("the cache's copy of %s is damaged: remove %s and try again", e.Name, e.path)
	}
	return nil
}

func writeMember(archive *tar.Writer, name string, size int64, content io.Reader) error {
	err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)})
	if err == nil {
		_, err = io.Copy(archive, content)
	}
	return err
}
