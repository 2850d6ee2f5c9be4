package repodata

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// maxEntries bounds the memory that a list can take. It counts dependencies and
// files, and a package as packageEntries; Fedora comes to about three million.
const (
	maxEntries     = 30_000_000
	packageEntries = 10
)

// ReadPrimary returns the packages for arch, and those for any architecture,
// from a primary document that may be compressed.
func ReadPrimary(name string, r io.Reader, arch string) ([]*rpm.Package, error) {
	var packages []*rpm.Package
	p := primaryReader{arch: arch, strings: map[string]string{}}
	err := read(name, r, "metadata", func(d *document, e xml.StartElement) error {
		if e.Name.Local != "package" {
			return nil
		}
		p.document, p.current = d, new(rpm.Package)
		if err := d.children(p.field); err != nil || p.foreign() {
			return err
		}
		packages = append(packages, p.current)
		return cmp.Or(checkPackage(p.current), p.count(packageEntries))
	})
	if err != nil {
		return nil, err
	}
	return packages, nil
}

type primaryReader struct {
	*document
	arch    string
	current *rpm.Package
	strings map[string]string
	scratch []rpm.Dep
	entries int
}

func (p *primaryReader) foreign() bool {
	return p.current.Arch != "" && p.current.Arch != p.arch && p.current.Arch != "noarch"
}

func (p *primaryReader) count(n int) error {
	p.entries += n
	if p.entries > maxEntries {
		return errors.New("it lists too many packages, dependencies and files")
	}
	return nil
}

// intern keeps one copy of the names and versions that many packages repeat.
func (p *primaryReader) intern(s string) string {
	if known, ok := p.strings[s]; ok {
		return known
	}
	p.strings[s] = s
	return s
}

func (p *primaryReader) internText(into *string) error {
	err := p.text(into)
	*into = p.intern(*into)
	return err
}

func (p *primaryReader) field(e xml.StartElement) error {
	switch pkg := p.current; e.Name.Local {
	case "name":
		return p.internText(&pkg.Name)
	case "arch":
		return p.internText(&pkg.Arch)
	case "url":
		return p.internText(&pkg.URL)
	case "version":
		pkg.EVR = version(e)
	case "checksum":
		return p.checksum(e, &pkg.Checksum)
	case "size":
		return parseSize(attribute(e, "package"), &pkg.Size)
	case "location":
		pkg.Location, pkg.Base = attribute(e, "href"), p.intern(attribute(e, "base"))
	case "format":
		if !p.foreign() {
			return p.children(p.formatField)
		}
	}
	return nil
}

func (p *primaryReader) formatField(e xml.StartElement) error {
	switch pkg := p.current; e.Name.Local {
	case "license":
		return p.internText(&pkg.License)
	case "vendor":
		return p.internText(&pkg.Vendor)
	case "sourcerpm":
		return p.internText(&pkg.SourceRPM)
	case "provides":
		return p.deps(&pkg.Provides)
	case "requires":
		return p.deps(&pkg.Requires)
	case "conflicts":
		return p.deps(&pkg.Conflicts)
	case "obsoletes":
		return p.deps(&pkg.Obsoletes)
	case "file":
		pkg.Files = append(pkg.Files, "")
		return cmp.Or(p.internText(&pkg.Files[len(pkg.Files)-1]), p.count(1))
	}
	return nil
}

var ops = map[string]rpm.Op{"": 0, "LT": rpm.Less, "LE": rpm.Less | rpm.Equal,
	"EQ": rpm.Equal, "GE": rpm.Greater | rpm.Equal, "GT": rpm.Greater}

func (p *primaryReader) deps(into *[]rpm.Dep) error {
	p.scratch = p.scratch[:0]
	err := p.children(func(e xml.StartElement) error {
		op, known := ops[attribute(e, "flags")]
		d := rpm.Dep{Name: p.intern(attribute(e, "name")), Op: op}
		if !known || d.Name == "" {
			return fmt.Errorf("%q has a dependency without a name or with unknown flags", p.current.Name)
		}
		if op != 0 {
			d.Version = p.intern(version(e).String())
		}
		p.scratch = append(p.scratch, d)
		return p.count(1)
	})
	if len(p.scratch) > 0 {
		*into = slices.Clone(p.scratch)
	}
	return err
}

func version(e xml.StartElement) rpm.EVR {
	return rpm.EVR{Epoch: strings.TrimLeft(attribute(e, "epoch"), "0"),
		Version: attribute(e, "ver"), Release: attribute(e, "rel")}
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
	wanted, found := map[string]bool{}, map[string][]string{}
	for _, path := range paths {
		wanted[path] = true
	}
	err := read(name, r, "filelists", func(d *document, pkg xml.StartElement) error {
		id := strings.ToLower(attribute(pkg, "pkgid"))
		return d.children(func(e xml.StartElement) error {
			var path string
			err := d.text(&path)
			if ids := found[path]; e.Name.Local == "file" && wanted[path] && (len(ids) == 0 || ids[len(ids)-1] != id) {
				found[path] = append(ids, id)
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}
