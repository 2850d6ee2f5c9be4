// Package rootfs reads what a base image holds without unpacking it: every
// path, and the contents of the few files that a build consults.
package rootfs

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// indexName changes with the stored form of filetree.Entry and with what is kept.
const indexName = "index-2"

const (
	maxText     = 32 << 20
	maxDatabase = 2 << 30
)

var (
	databases = []string{"/usr/share/rpm/rpmdb.sqlite", "/usr/lib/sysimage/rpm/rpmdb.sqlite"}
	texts     = []string{"/usr/lib/os-release", "/etc/os-release", "/usr/lib/passwd",
		"/etc/passwd", "/usr/lib/group", "/etc/group", "/etc/selinux/config"}
	// patterns match the other text files that are kept.
	patterns = []string{"/etc/selinux/*/contexts/files/file_contexts*",
		"/etc/shells", "/etc/alternatives-admindir/*", "/usr/lib/modules/*/modules.*"}
)

// FS is a flattened image.
type FS struct {
	filetree.Base
	OSRelease map[string]string
	dir       string
}

// Read flattens layers, given as files, lowest first. It keeps what it learns in
// dir, which must exist and serve these layers alone; a later call that finds
// that whole does not open the layers.
func Read(ctx context.Context, layers []string, dir string) (*FS, error) {
	f := &FS{dir: dir}
	if !f.load() {
		if err := f.scan(ctx, layers); err != nil {
			return nil, err
		}
	}
	f.Users = f.accounts("/usr/lib/passwd", "/etc/passwd")
	f.Groups = f.accounts("/usr/lib/group", "/etc/group")
	f.OSRelease = f.Settings("/usr/lib/os-release", "/etc/os-release")
	return f, nil
}

// load reports whether dir has an undamaged index, and every kept file.
func (f *FS) load() bool {
	data, err := os.ReadFile(filepath.Join(f.dir, indexName))
	if err != nil || len(data) < sha256.Size || sha256.Sum256(data[sha256.Size:]) != [sha256.Size]byte(data) {
		return false
	}
	if gob.NewDecoder(bytes.NewReader(data[sha256.Size:])).Decode(&f.Entries) != nil {
		return false
	}
	return !slices.ContainsFunc(f.kept(), func(e filetree.Entry) bool { return !hasDigest(f.local(e), e.Digest) })
}

func hasDigest(name, digest string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return err == nil && hex.EncodeToString(sum.Sum(nil)) == digest
}

func (f *FS) scan(ctx context.Context, layers []string) error {
	all, err := flatten(ctx, layers)
	if err != nil {
		return err
	}
	f.Entries = make(map[string]filetree.Entry, len(all))
	for _, p := range slices.Collect(maps.Keys(all)) {
		e := all[p]
		if filetree.Under(p, "/usr/etc") { // what a deployment's /etc starts as
			e.Path = strings.TrimPrefix(p, "/usr")
			if all[e.Path].Path != "" {
				continue
			}
			all[e.Path] = e
		}
		f.Entries[e.Path] = e.Entry
	}
	wanted := map[int]map[int]filetree.Entry{}
	for _, e := range f.kept() {
		at := all[e.Path].origin
		if wanted[at.layer] == nil {
			wanted[at.layer] = map[int]filetree.Entry{}
		}
		wanted[at.layer][at.member] = e
	}
	for index, members := range wanted {
		if err := f.extract(ctx, layers[index], index, members); err != nil {
			return err
		}
	}
	var index bytes.Buffer
	if err := gob.NewEncoder(&index).Encode(f.Entries); err != nil {
		return err
	}
	sum := sha256.Sum256(index.Bytes())
	return atomicfile.Write(filepath.Join(f.dir, indexName), append(sum[:], index.Bytes()...), 0o644)
}

func (f *FS) extract(ctx context.Context, layer string, index int, members map[int]filetree.Entry) error {
	return walkLayer(ctx, layer, index, func(member int, _ *tar.Header, body io.Reader) error {
		e, ok := members[member]
		if !ok {
			return nil
		}
		out, err := atomicfile.Create(f.local(e), 0o644)
		if err != nil {
			return err
		}
		defer out.Discard()
		if _, err := io.Copy(out, body); err != nil {
			return fmt.Errorf("copy %s from the base image: %w", e.Path, err)
		}
		if err := out.Commit(); err != nil {
			return err
		}
		delete(members, member)
		if len(members) == 0 {
			return fs.SkipAll
		}
		return nil
	})
}

// kept returns the files whose contents are at hand.
func (f *FS) kept() (entries []filetree.Entry) {
	names := slices.Clone(texts)
	for p := range f.Entries {
		for _, pattern := range patterns {
			if match, _ := path.Match(pattern, p); match && path.Ext(p) != ".bin" {
				names = append(names, p)
			}
		}
	}
	for _, name := range names {
		if e, ok := f.regular(name, maxText); ok {
			entries = append(entries, e)
		}
	}
	if e, ok := f.Database(); ok {
		entries = append(entries, e)
	}
	return entries
}

func (f *FS) regular(name string, limit int64) (filetree.Entry, bool) {
	resolved, _ := f.Resolve(name)
	e := f.Entries[resolved]
	return e, e.Digest != "" && e.Size <= limit
}

func (f *FS) local(e filetree.Entry) string { return filepath.Join(f.dir, e.Digest) }

// Database returns the entry of the RPM database, if the image has one.
func (f *FS) Database() (filetree.Entry, bool) {
	for _, name := range databases {
		if e, ok := f.regular(name, maxDatabase); ok {
			return e, true
		}
	}
	return filetree.Entry{}, false
}

// RPMDB returns the name of a copy of the RPM database, which must not be
// changed, or "" if the image has none.
func (f *FS) RPMDB() string {
	if e, ok := f.Database(); ok {
		return f.local(e)
	}
	return ""
}

// ReadFile returns a file that texts names or patterns matches. Any other file does
// not exist, as far as it knows.
func (f *FS) ReadFile(name string) ([]byte, error) {
	if e, ok := f.regular(name, maxText); ok {
		if data, err := os.ReadFile(f.local(e)); !errors.Is(err, fs.ErrNotExist) {
			return data, err
		}
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
}

// Settings reads files of KEY=value lines. A later file wins.
func (f *FS) Settings(names ...string) map[string]string {
	settings := map[string]string{}
	for _, line := range f.lines(names) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.HasPrefix(key, "#") {
			settings[key] = strings.Trim(value, `"'`)
		}
	}
	return settings
}

func (f *FS) accounts(names ...string) map[string]int {
	ids := map[string]int{}
	for _, line := range f.lines(names) {
		if fields := strings.Split(line, ":"); len(fields) > 2 {
			if id, err := strconv.Atoi(fields[2]); err == nil {
				ids[fields[0]] = id
			}
		}
	}
	return ids
}

func (f *FS) lines(names []string) (lines []string) {
	for _, name := range names {
		data, _ := f.ReadFile(name) // each is optional
		lines = append(lines, strings.Split(string(data), "\n")...)
	}
	return lines
}
