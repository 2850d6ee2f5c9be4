package filetree

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
)

// tarLayer writes lines such as "dir/", "file: text", "link -> target" and "name = first".
func tarLayer(t *testing.T, lines ...string) string {
	t.Helper()
	var out bytes.Buffer
	zipper := gzip.NewWriter(&out)
	w := tar.NewWriter(zipper)
	var err error
	for _, line := range lines {
		name, text, _ := strings.Cut(line, ": ")
		h := &tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}
		if name, target, ok := strings.Cut(line, " -> "); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(line, " = "); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeLink, name, target
		}
		err = errors.Join(err, w.WriteHeader(h))
		_, writeErr := w.Write([]byte(text))
		err = errors.Join(err, writeErr)
	}
	name := filepath.Join(t.TempDir(), "layer")
	if err := errors.Join(err, w.Close(), zipper.Close(), os.WriteFile(name, out.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
	return name
}

func read(t *testing.T, layers []string, dir string) Base {
	t.Helper()
	f, err := ReadBase(t.Context(), layers, dir)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestWhiteouts(t *testing.T) {
	f := read(t, []string{
		tarLayer(t, "a/gone: 1", "a/stays: 1", "b/old: 1", "c/d/old: 1", "e/old: 1"),
		tarLayer(t, "a/.wh.gone", "b/new: 2", "b/.wh..wh..opq", ".wh.c", "e -> a"),
	}, t.TempDir())
	if got, want := slices.Sorted(maps.Keys(f.Entries)), []string{"/a",
		"/a/stays", "/b", "/b/new", "/e"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// An ostree container holds contents in its object store, and paths as hard links.
func TestOstreeContainer(t *testing.T) {
	const objects = "sysroot/ostree/repo/objects/"
	layers := []string{
		tarLayer(t, objects+"aa.file: ID=fedora\nVERSION_ID=\"44\"\n",
			"./usr/lib/os-release = "+objects+"aa.file", "etc/os-release -> ../usr/lib/os-release",
			objects+"bb.file: database", "usr/etc/passwd: core:x:1000:1000::/var/home/core:/bin/bash\n",
			"usr/lib/passwd: chrony:x:994:992::/:/sbin/nologin\n"),
		tarLayer(t, "usr/share/rpm/rpmdb.sqlite = "+objects+"bb.file"),
	}
	dir := t.TempDir()
	check := func(when string, f Base) {
		t.Helper()
		database, err := os.ReadFile(f.RPMDB())
		if string(database) != "database" || f.OSRelease["VERSION_ID"] != "44" ||
			!maps.Equal(f.Users, map[string]int{"core": 1000, "chrony": 994}) {
			t.Errorf("%s: got %q (%v), %v, %v", when, database, err, f.OSRelease, f.Users)
		}
	}
	first := read(t, layers, dir)
	check("at first", first)
	check("without the layers", read(t, []string{"missing"}, dir))
	for _, name := range []string{first.RPMDB(), filepath.Join(dir, indexName)} {
		if err := os.WriteFile(name, []byte(strings.Repeat("damage", 10)), 0o644); err != nil {
			t.Fatal(err)
		}
		check("after damage to "+filepath.Base(name), read(t, layers, dir))
	}
}

func TestCutLayer(t *testing.T) {
	name := tarLayer(t, "a: "+strings.Repeat("text", 1000))
	if err := os.Truncate(name, 60); err != nil {
		t.Fatal(err)
	}
	_, err := ReadBase(t.Context(), []string{tarLayer(t, "b: 1"), name}, t.TempDir())
	if list, ok := errors.AsType[diag.List](err); !ok || !strings.Contains(list.Error(), "layer 2 of the base image") {
		t.Errorf("got %v", err)
	}
}
