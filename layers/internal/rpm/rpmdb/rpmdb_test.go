package rpmdb_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm/rpmdb"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func content(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

// place moves and drops files as an image does.
func place(path string) (string, bool) {
	path = strings.Replace(path, "/opt/cni/bin", "/usr/libexec/cni", 1)
	path = strings.Replace(path, "/usr/sbin/", "/usr/bin/", 1)
	return path, !strings.HasPrefix(path, "/var/") && !strings.HasPrefix(path, "/opt/") && !strings.Contains(path, "crio-bridge")
}

func TestWriteIsRepeatableAndLeavesTheBaseAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#% name")
	base, first, second := filepath.Join(dir, "base"), filepath.Join(dir, "first"), filepath.Join(dir, "second")
	rpmtest.Database(t, base, rpmtest.Package{Name: "glibc", Epoch: "2", Provides: []string{"libc = 6"}},
		rpmtest.Package{Name: "gpg-pubkey"})
	before := content(t, base)
	var added []rpmdb.Added
	for _, p := range rpmtest.Kubernetes("1.34.3", "x86_64", nil) {
		added = append(added, rpmdb.Added{Header: rpmtest.Open(t, p).Header, Place: place})
	}
	check(t, rpmdb.Write(first, base, added))
	slices.Reverse(added)
	check(t, rpmdb.Write(second, base, added))
	if !bytes.Equal(content(t, first), content(t, second)) || !bytes.Equal(content(t, base), before) {
		t.Error("the two results differ, or the base was changed")
	}
	packages, err := rpmdb.Read(first)
	check(t, err)
	if len(packages) != 6 || packages[1].NEVRA() != "glibc-2:1-1.x86_64" || packages[1].Provides[1].String() != "libc = 6" {
		t.Fatalf("read %d packages, the second %+v", len(packages), packages[1])
	}
	if cni := packages[5]; !slices.Contains(cni.Files, "/usr/libexec/cni/bridge") {
		t.Errorf("%s has %v", cni.Name, cni.Files)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestDamagedDatabase(t *testing.T) {
	dir := t.TempDir()
	base := filepath.Join(dir, "base")
	rpmtest.Database(t, base, rpmtest.Base("x86_64")...)
	added := []rpmdb.Added{{Header: rpmtest.Open(t, rpmtest.Package{Name: "a"}).Header}}
	for name, data := range map[string][]byte{"text": bytes.Repeat([]byte("text"), 500), "cut": content(t, base)[:9000]} {
		check(t, os.WriteFile(base, data, 0o644))
		_, readErr := rpmdb.Read(base)
		writeErr := rpmdb.Write(filepath.Join(dir, "out"), base, added)
		if entries, _ := os.ReadDir(dir); !errors.As(readErr, new(diag.List)) ||
			!errors.As(writeErr, new(diag.List)) || len(entries) != 1 {
			t.Errorf("%s: read: %v; write: %v; files: %v", name, readErr, writeErr, entries)
		}
	}
	if _, err := rpmdb.Read(filepath.Join(dir, "absent")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("absent: %v", err)
	}
}
