package build

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/layers/imagerecord"
)

// stage is a temporary folder that mirrors the images folder. Everything is
// written and synced there, and only then renamed into place.
type stage struct {
	output  *Output
	scratch string // holds root, and the files that are not published
	root    string
	mu      sync.Mutex
	files   map[string]imagerecord.File
}

func (o *Output) newStage() (*stage, error) {
	scratch, err := atomicfile.TempDir(o.dir)
	if err != nil {
		return nil, err
	}
	s := &stage{output: o, scratch: scratch, root: filepath.Join(scratch, "new"), files: map[string]imagerecord.File{}}
	if err := os.Mkdir(s.root, 0o755); err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

// discard removes what was not published. The next build sweeps up if it cannot.
func (s *stage) discard() { _ = os.RemoveAll(s.scratch) }

// temp makes a synced file in the scratch folder, and returns its name.
func (s *stage) temp(write func(*os.File) error) (string, error) {
	f, err := os.CreateTemp(s.scratch, "")
	if err != nil {
		return "", err
	}
	defer f.Close()
	if err := write(f); err != nil {
		return "", err
	}
	return f.Name(), cmp.Or(f.Chmod(0o644), f.Sync(), f.Close())
}

// add moves or links the file from into the stage, as name. place is os.Rename or os.Link.
func (s *stage) add(name, digest, from string, place func(from, to string) error) error {
	to := filepath.Join(s.root, name)
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if err := place(from, to); err != nil {
		return err
	}
	info, err := os.Stat(to)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[name] = imagerecord.File{Path: name, SHA256: digest, Size: info.Size()}
	return nil
}

// write adds a file with the contents that fill writes.
func (s *stage) write(name string, fill func(io.Writer) error) error {
	sum := sha256.New()
	temp, err := s.temp(func(f *os.File) error { return fill(io.MultiWriter(f, sum)) })
	if err != nil {
		return err
	}
	return s.add(name, hex.EncodeToString(sum.Sum(nil)), temp, os.Rename)
}

func (s *stage) writeBytes(name string, data []byte) error {
	return s.write(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// share looks for an undamaged blob with that digest in every image of the images folder. If
// it finds one, it adds a hard link to it and returns true.
func (s *stage) share(name, digest string) bool {
	s.mu.Lock()
	_, have := s.files[name]
	s.mu.Unlock()
	if have {
		return true
	}
	entries, _ := os.ReadDir(s.output.dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		blob := filepath.Join(s.output.dir, e.Name(), "blobs", "sha256", digest)
		return s.output.stamps.Has(blob, digest) && s.add(name, digest, blob, os.Link) == nil &&
			s.output.stamps.Note(blob, digest) == nil
	})
}

// copy adds a file of the download cache. It never makes a hard link to the cache, so that
// damage to an output cannot reach the cache.
func (s *stage) copy(ctx context.Context, name, digest, from string) error {
	if err := ctx.Err(); err != nil || s.share(name, digest) {
		return err
	}
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	temp, err := s.temp(func(f *os.File) error {
		_, err := io.Copy(f, in)
		return err
	})
	if err != nil {
		return err
	}
	return s.add(name, digest, temp, os.Rename)
}

func (s *stage) list() []imagerecord.File {
	return slices.SortedFunc(maps.Values(s.files), func(a, b imagerecord.File) int { return strings.Compare(a.Path, b.Path) })
}

// publish replaces the previous build with the staged one. It moves all the old files away before it moves any
// new file in. If the process is killed in between, files are missing, but old and new files are never mixed.
func (s *stage) publish(ctx context.Context, record imagerecord.Record) error {
	text, err := record.JSON()
	if err != nil {
		return err
	}
	recordName := filepath.Base(imagerecord.Path(s.output.outDir, record.Role))
	if err := cmp.Or(s.writeBytes(recordName, text), filepath.WalkDir(s.root, syncFolder), ctx.Err()); err != nil {
		return err
	}
	entries, err := os.ReadDir(s.root)
	if err != nil {
		return err
	}
	var names []string // in order: the artifact, then its checksums and SBOM
	for _, e := range entries {
		if e.Name() != recordName {
			names = append(names, e.Name())
		}
	}
	for _, name := range slices.Backward(names) {
		err := os.Rename(filepath.Join(s.output.dir, name), filepath.Join(s.scratch, "old-"+name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range append(names, recordName) {
		if err := os.Rename(filepath.Join(s.root, name), filepath.Join(s.output.dir, name)); err != nil {
			return err
		}
	}
	s.discard() // removing a hard link changes the file's ctime, so this must come before its digest is noted
	for _, f := range s.files {
		if err := s.output.stamps.Note(filepath.Join(s.output.dir, f.Path), f.SHA256); err != nil {
			return err
		}
	}
	return atomicfile.SyncDir(s.output.dir)
}

// syncFolder is a WalkDirFunc that syncs each folder, and gives it a mode that does not depend on the umask.
func syncFolder(path string, e fs.DirEntry, err error) error {
	if err != nil || !e.IsDir() {
		return err
	}
	return cmp.Or(os.Chmod(path, 0o755), atomicfile.SyncDir(path))
}
