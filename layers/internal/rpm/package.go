// Package rpm reads RPM packages without installing them: their versions and
// dependencies, their signatures and their files. It knows the formats of RPM 4
// and RPM 6.
//
// A fault in a package is returned as a diag.List, and a failure of the machine
// as any other error.
package rpm

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

// Package is what a repository, an rpmdb or its own header says of a package.
type Package struct {
	Name, Arch                               string
	EVR                                      EVR
	License, URL, SourceRPM                  string
	Provides, Requires, Conflicts, Obsoletes []Dep
	Files                                    []string // from a repository, only those in its primary list

	// These are set only for a package from a repository's metadata.
	Location string // relative to Base, if set, or else to the repository
	Base     string
	Checksum Checksum
	Size     int64
}

// NEVRA returns name-[epoch:]version-release.arch.
func (p *Package) NEVRA() string { return p.Name + "-" + p.EVR.String() + "." + p.Arch }

// Self returns the dependency that names exactly this build.
func (p *Package) Self() Dep { return Dep{Name: p.Name, Op: Equal, Version: p.EVR.String()} }

// Satisfies reports whether p provides the simple dependency d.
func (p *Package) Satisfies(d Dep) bool {
	return slices.ContainsFunc(p.Provides, d.Overlaps) || d.Name == p.Name && d.Overlaps(p.Self()) ||
		strings.HasPrefix(d.Name, "/") && slices.Contains(p.Files, d.Name)
}

// FromHeader returns the package that h describes.
func FromHeader(h *header.Header) (*Package, error) {
	p := &Package{
		Name: h.String(header.Name), Arch: h.String(header.Arch),
		EVR:     EVR{Version: h.String(header.Version), Release: h.String(header.Release)},
		License: h.String(header.License), URL: h.String(header.URL),
		SourceRPM: h.String(header.SourceRPM),
		Provides:  Deps(h, header.ProvideName, header.ProvideFlags, header.ProvideVersion),
		Requires:  Deps(h, header.RequireName, header.RequireFlags, header.RequireVersion),
		Conflicts: Deps(h, header.ConflictName, header.ConflictFlags, header.ConflictVersion),
		Obsoletes: Deps(h, header.ObsoleteName, header.ObsoleteFlags, header.ObsoleteVersion),
	}
	if epoch := h.Int(header.Epoch); epoch != 0 {
		p.EVR.Epoch = strconv.FormatUint(epoch, 10)
	}
	if p.Name == "" || p.EVR.Version == "" {
		return nil, errors.New("the header has no name or no version")
	}
	var err error
	p.Files, err = paths(h)
	return p, err
}

// Deps returns the dependencies that three parallel tags hold.
func Deps(h *header.Header, name, flags, version header.Tag) []Dep {
	var deps []Dep
	allFlags, versions := h.Ints(flags), h.Strings(version)
	for i, name := range h.Strings(name) {
		deps = append(deps, Dep{Name: name, Op: OpOf(header.At(allFlags, i)), Version: header.At(versions, i)})
	}
	return deps
}

// maxPathBytes bounds the total length of a package's paths. A header stores each folder once,
// so a small header with many names in one long folder could otherwise fill memory.
const maxPathBytes = 128 << 20

func paths(h *header.Header) ([]string, error) {
	dirs, indexes, names := h.Strings(header.DirNames), h.Ints(header.DirIndexes), h.Strings(header.BaseNames)
	total := 0
	for i, base := range names {
		if i >= len(indexes) || indexes[i] >= uint64(len(dirs)) {
			return nil, errors.New("the header names a file without a folder")
		}
		names[i] = dirs[indexes[i]] + base
		total += len(names[i])
		if total > maxPathBytes {
			return nil, errors.New("the header's list of files is too large")
		}
	}
	return names, nil
}
