// Package rpmtest makes signed RPMs, repositories and rpmdbs for tests.
//
// RPM, Repo and Database need only Go. RealRepo and RealRoot make the same with
// rpmbuild, rpmsign, createrepo_c and rpm.
//
// This package is for imgforge's own commands, and may change in any release.
package rpmtest

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// T is the part of testing.TB that this package uses.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	TempDir() string
}

// Package describes an RPM to make. Only Name is required.
type Package struct {
	Name, Epoch, Version, Release, Arch, License string // by default 1-1.x86_64, MIT
	Provides, Requires, Conflicts, Obsoletes     []string
	Files                                        []File
	// Scripts are keyed by their line in a spec, without the percent sign:
	// "post", "post -p /sbin/ldconfig", "triggerin -- systemd", "filetriggerin -- /usr/lib".
	Scripts map[string]string
	// Macros are definitions for rpmbuild, such as "_binary_payload w1.xzdio".
	Macros []string
}

// File is a path of a Package.
type File struct {
	Path               string
	Mode               fs.FileMode // by default 0644, or 0755 for fs.ModeDir alone
	Content            string
	Source             string // a local file to take the content from
	Link               string // makes it a symbolic link
	HardLink           string // the Path of another file of the package
	Owner, Group, Caps string
	Config, Ghost, Doc bool
}

// BuildTime is the time of every package and file, in Unix seconds.
const BuildTime = 1700000000

// NEVRA returns name-[epoch:]version-release.arch.
func (p Package) NEVRA() string {
	p = p.withDefaults()
	return p.Name + "-" + p.evr().String() + "." + p.Arch
}

// Location returns the package's path in a repository.
func (p Package) Location() string {
	p.Epoch = ""
	return "Packages/" + p.NEVRA() + ".rpm"
}

func (p Package) evr() rpm.EVR {
	return rpm.EVR{Epoch: p.Epoch, Version: p.Version, Release: p.Release}
}

func (p Package) withDefaults() Package {
	p.Version, p.Release = cmp.Or(p.Version, "1"), cmp.Or(p.Release, "1")
	p.Arch, p.License = cmp.Or(p.Arch, "x86_64"), cmp.Or(p.License, "MIT")
	p.Files = slices.SortedStableFunc(slices.Values(p.Files), func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	for i := range p.Files {
		f := &p.Files[i]
		f.Owner, f.Group = cmp.Or(f.Owner, "root"), cmp.Or(f.Group, "root")
		switch {
		case f.Link != "":
			f.Mode = fs.ModeSymlink | 0o777
		case f.Mode == fs.ModeDir:
			f.Mode |= 0o755
		case f.HardLink != "":
			f.Mode = cmp.Or(p.Files[p.find(f.HardLink)].Mode, 0o644)
		case f.Mode == 0:
			f.Mode = 0o644
		}
	}
	return p
}

func (p Package) find(path string) int {
	return slices.IndexFunc(p.Files, func(f File) bool { return f.Path == path })
}

func (f File) content(t T) []byte {
	if f.Source == "" {
		return []byte(f.Content + f.Link)
	}
	data, err := os.ReadFile(f.Source)
	must(t, err)
	return data
}

func (f File) unixMode() uint64 {
	types := map[fs.FileMode]uint64{0: 0o100000, fs.ModeDir: 0o040000,
		fs.ModeSymlink: 0o120000, fs.ModeNamedPipe: 0o010000, fs.ModeDevice: 0o060000}
	mode := uint64(f.Mode.Perm()) | cmp.Or(types[f.Mode.Type()], 0o020000)
	for i, bit := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if f.Mode&bit != 0 {
			mode |= 0o1000 << i
		}
	}
	return mode
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("rpmtest: %v", err)
	}
}

func write(t T, path string, data []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, data, 0o644))
}
