package filetree

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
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
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/fileinfo"
)

// indexName is the cache's list of entries. Raise its number when Entry or the set of cached files changes.
const indexName = "index-2"

const (
	maxText     = 32 << 20
	maxDatabase = 2 << 30
)

var (
	// The contents of these files are cached.
	databases = []string{"/usr/share/rpm/rpmdb.sqlite", "/usr/lib/sysimage/rpm/rpmdb.sqlite"}
	texts     = []string{"/usr/lib/os-release", "/etc/os-release", "/usr/lib/passwd",
		"/etc/passwd", "/usr/lib/group", "/etc/group", "/etc/selinux/config"}
	// patterns match more text files whose contents are cached.
	patterns = []string{"/etc/selinux/*/contexts/files/file_contexts*",
		"/etc/shells", "/etc/alternatives-admindir/*", "/usr/lib/modules/*/modules.*"}
)

// ReadBase reads a base image without unpacking it. It learns every path, and keeps the contents of
// the few files that a build consults. layers are the image's layer files, lowest first.
//
// The result is cached in dir, which must exist and be used for these layers alone. A later call
// that finds the cache undamaged does not open the layers.
func ReadBase(ctx context.Context, layers []string, dir string) (b Base, err error) {
	b, cached := loadBase(dir)
	if !cached {
		if b, err = scanBase(ctx, layers, dir); err != nil {
			return Base{}, err
		}
	}
	b.Users = b.accounts("/usr/lib/passwd", "/etc/passwd")
	b.Groups = b.accounts("/usr/lib/group", "/etc/group")
	b.OSRelease = b.Settings("/usr/lib/os-release", "/etc/os-release")
	return b, nil
}

// loadBase reads the cache in dir. It returns false if the index or any cached file is missing or damaged.
func loadBase(dir string) (Base, bool) {
	b := Base{cacheDir: dir}
	data, err := os.ReadFile(filepath.Join(dir, indexName))
	if err != nil || len(data) < sha256.Size {
		return b, false
	}
	sum, index := [sha256.Size]byte(data), data[sha256.Size:]
	if sha256.Sum256(index) != sum || gob.NewDecoder(bytes.NewReader(index)).Decode(&b.Entries) != nil {
		return b, false
	}
	return b, !slices.ContainsFunc(b.cachedFiles(), func(e Entry) bool { return !hasDigest(b.cachePath(e), e.Digest) })
}

func hasDigest(name, digest string) bool {
	got, err := fileinfo.Digest(name, sha256.New())
	return err == nil && got == digest
}

// scanBase reads the layers, and writes the cache in dir.
func scanBase(ctx context.Context, layers []string, dir string) (Base, error) {
	all, err := flatten(ctx, layers)
	if err != nil {
		return Base{}, err
	}
	b := Base{Entries: make(map[string]Entry, len(all)), cacheDir: dir}
	for _, p := range slices.Collect(maps.Keys(all)) {
		e := all[p]
		if distro.Under(p, "/usr/etc") { // ostree fills a deployment's /etc from this folder
			e.Path = strings.TrimPrefix(p, "/usr")
			if all[e.Path].Path != "" {
				continue
			}
			all[e.Path] = e
		}
		b.Entries[e.Path] = e.Entry
	}
	wanted := map[int]map[int]Entry{} // by layer, then by tar member
	for _, e := range b.cachedFiles() {
		at := all[e.Path].origin
		if wanted[at.layer] == nil {
			wanted[at.layer] = map[int]Entry{}
		}
		wanted[at.layer][at.member] = e
	}
	for index, members := range wanted {
		if err := b.extract(ctx, layers[index], index, members); err != nil {
			return Base{}, err
		}
	}
	var index bytes.Buffer
	if err := gob.NewEncoder(&index).Encode(b.Entries); err != nil {
		return Base{}, err
	}
	sum := sha256.Sum256(index.Bytes())
	return b, atomicfile.Write(filepath.Join(dir, indexName), append(sum[:], index.Bytes()...), 0o644)
}

// extract copies some members of one layer into the cache.
func (b Base) extract(ctx context.Context, layer string, index int, members map[int]Entry) error {
	return walkLayer(ctx, layer, index, func(member int, _ *tar.Header, body io.Reader) error {
		e, ok := members[member]
		if !ok {
			return nil
		}
		out, err := atomicfile.Create(b.cachePath(e), 0o644)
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

// cachedFiles returns the files whose contents are in the cache.
func (b Base) cachedFiles() (entries []Entry) {
	names := slices.Clone(texts)
	for p := range b.Entries {
		for _, pattern := range patterns {
			if match, _ := path.Match(pattern, p); match && path.Ext(p) != ".bin" {
				names = append(names, p)
			}
		}
	}
	for _, name := range names {
		if e, ok := b.regular(name, maxText); ok {
			entries = append(entries, e)
		}
	}
	if e, ok := b.Database(); ok {
		entries = append(entries, e)
	}
	return entries
}

// regular returns the regular file that name leads to, unless it is larger than limit.
func (b Base) regular(name string, limit int64) (Entry, bool) {
	resolved, _ := b.Resolve(name)
	e := b.Entries[resolved]
	return e, e.Digest != "" && e.Size <= limit
}

func (b Base) cachePath(e Entry) string { return filepath.Join(b.cacheDir, e.Digest) }

// Database returns the entry of the RPM database, if the image has one.
func (b Base) Database() (Entry, bool) {
	for _, name := range databases {
		if e, ok := b.regular(name, maxDatabase); ok {
			return e, true
		}
	}
	return Entry{}, false
}

// RPMDB returns the name of a copy of the RPM database, which must not be
// changed, or "" if the image has none.
func (b Base) RPMDB() string {
	if e, ok := b.Database(); ok {
		return b.cachePath(e)
	}
	return ""
}

// ReadFile returns the contents of a cached text file. For any other file, it returns fs.ErrNotExist.
func (b Base) ReadFile(name string) ([]byte, error) {
	if e, ok := b.regular(name, maxText); ok {
		if data, err := os.ReadFile(b.cachePath(e)); !errors.Is(err, fs.ErrNotExist) {
			return data, err
		}
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
}

// Settings reads files of KEY=value lines. A later file wins.
func (b Base) Settings(names ...string) map[string]string {
	settings := map[string]string{}
	for _, line := range b.lines(names) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.HasPrefix(key, "#") {
			settings[key] = strings.Trim(value, `"'`)
		}
	}
	return settings
}

func (b Base) accounts(names ...string) map[string]int {
	ids := map[string]int{}
	for _, line := range b.lines(names) {
		if fields := strings.Split(line, ":"); len(fields) > 2 {
			if id, err := strconv.Atoi(fields[2]); err == nil {
				ids[fields[0]] = id
			}
		}
	}
	return ids
}

func (b Base) lines(names []string) (lines []string) {
	for _, name := range names {
		data, _ := b.ReadFile(name) // each is optional
		lines = append(lines, strings.Split(string(data), "\n")...)
	}
	return lines
}
