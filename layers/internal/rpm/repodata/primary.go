package repodata

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// maxEntries bounds the memory that a list can take. Each dependency and file counts as one
// entry, and each package as packageEntries. Fedora has about three million entries.
const (
	maxEntries     = 30_000_000
	packageEntries = 10
)

type packageElement struct {
	Name     text     `xml:"name"`
	Arch     text     `xml:"arch"`
	URL      text     `xml:"url"`
	Version  version  `xml:"version"`
	Checksum checksum `xml:"checksum"`
	Location location `xml:"location"`
	Size     struct {
		Package size `xml:"package,attr"`
	} `xml:"size"`
	License   text         `xml:"format>license"`
	SourceRPM text         `xml:"format>sourcerpm"`
	Provides  []dependency `xml:"format>provides>entry"`
	Requires  []dependency `xml:"format>requires>entry"`
	Conflicts []dependency `xml:"format>conflicts>entry"`
	Obsoletes []dependency `xml:"format>obsoletes>entry"`
	Files     []text       `xml:"format>file"`
}

type version struct {
	Epoch   string `xml:"epoch,attr"`
	Version string `xml:"ver,attr"`
	Release string `xml:"rel,attr"`
}

func (v version) evr() rpm.EVR {
	return rpm.EVR{Epoch: strings.TrimLeft(v.Epoch, "0"), Version: v.Version, Release: v.Release}
}

type dependency struct {
	Name  string `xml:"name,attr"`
	Flags string `xml:"flags,attr"`
	version
}

var ops = map[string]rpm.Op{
	"": 0, "LT": rpm.Less, "LE": rpm.Less | rpm.Equal, "EQ": rpm.Equal, "GE": rpm.Greater | rpm.Equal, "GT": rpm.Greater,
}

// ReadPrimary returns the packages for arch, and those for any architecture,
// from a primary document that may be compressed.
func ReadPrimary(name string, r io.Reader, arch string) ([]*rpm.Package, error) {
	var packages []*rpm.Package
	pool, entries := stringPool{}, 0
	err := decodeEach(name, r, "metadata", "package", func(e *packageElement) error {
		if e.Arch != "" && e.Arch != "noarch" && string(e.Arch) != arch {
			return nil
		}
		entries += packageEntries + len(e.Provides) + len(e.Requires) + len(e.Conflicts) + len(e.Obsoletes) + len(e.Files)
		if entries > maxEntries {
			return errors.New("it lists too many packages, dependencies and files")
		}
		p, err := e.convert(pool)
		packages = append(packages, p)
		return err
	})
	if err != nil {
		return nil, err
	}
	return packages, nil
}

// stringPool keeps one copy of the names and versions that many packages repeat.
type stringPool map[string]string

func (pool stringPool) intern(s string) string {
	if known, ok := pool[s]; ok {
		return known
	}
	pool[s] = s
	return s
}

func (e *packageElement) convert(pool stringPool) (p *rpm.Package, err error) {
	deps := func(list []dependency) []rpm.Dep {
		converted := slices.Grow([]rpm.Dep(nil), len(list))
		for _, entry := range list {
			op, known := ops[entry.Flags]
			if !known || entry.Name == "" {
				err = fmt.Errorf("%q has a dependency without a name or with unknown flags", e.Name)
			}
			d := rpm.Dep{Name: pool.intern(entry.Name), Op: op}
			if op != 0 {
				d.Version = pool.intern(entry.evr().String())
			}
			converted = append(converted, d)
		}
		return converted
	}
	p = &rpm.Package{
		Name: pool.intern(string(e.Name)), Arch: pool.intern(string(e.Arch)), EVR: e.Version.evr(),
		URL: pool.intern(string(e.URL)), License: pool.intern(string(e.License)), SourceRPM: pool.intern(string(e.SourceRPM)),
		Location: e.Location.Href, Base: e.Location.Base, Checksum: e.Checksum.value(), Size: int64(e.Size.Package),
		Provides: deps(e.Provides), Requires: deps(e.Requires), Conflicts: deps(e.Conflicts), Obsoletes: deps(e.Obsoletes),
	}
	for _, file := range e.Files {
		p.Files = append(p.Files, pool.intern(string(file)))
	}
	return p, cmp.Or(err, checkPackage(p))
}

func checkPackage(p *rpm.Package) error {
	switch {
	case p.Name == "" || p.Arch == "" || p.EVR.Version == "":
		return fmt.Errorf("the package %q lacks a name, an architecture or a version", p.NEVRA())
	case strings.ContainsFunc(p.NEVRA(), func(r rune) bool { return r <= ' ' || r == '/' }):
		return fmt.Errorf("%q is not the name of a package", p.NEVRA())
	case !p.Checksum.Valid():
		return fmt.Errorf("%s has no valid checksum", p.NEVRA())
	case p.Base != "" && !isWebAddress(p.Base):
		return fmt.Errorf("the xml:base of %s is not an http or https URL", p.NEVRA())
	}
	return checkLocation(p.Location)
}

// FindFiles returns, for each of paths that a filelists document has, the
// Checksum.Hex of the packages that hold it.
func FindFiles(name string, r io.Reader, paths []string) (map[string][]string, error) {
	type fileList struct {
		ID    string `xml:"pkgid,attr"`
		Files []text `xml:"file"`
	}
	found := map[string][]string{}
	err := decodeEach(name, r, "filelists", "package", func(list *fileList) error {
		for _, path := range paths {
			if slices.Contains(list.Files, text(path)) {
				found[path] = append(found[path], strings.ToLower(list.ID))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}
