package rpmdb

import (
	"fmt"
	"slices"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

const (
	stateNotInstalled = 2
	// installTime is fixed, so that builds are reproducible. It is not 0, which rpm takes to mean "not installed".
	installTime = 1
	// installColor is that of a 64-bit system that can also run 32-bit programs.
	installColor = 3
)

// installedHeaders adds to each header what rpm adds when it installs a package.
func installedHeaders(added []Added) ([]*header.Header, error) {
	required := map[string]bool{}
	for _, a := range added {
		for _, name := range a.Header.Strings(header.RequireName) {
			required[name] = true
			for _, inner := range richNames(rpm.Dep{Name: name}) {
				required[inner] = true
			}
		}
	}
	headers := make([]*header.Header, len(added))
	for i, a := range added {
		p, err := rpm.FromHeader(a.Header)
		if err == nil {
			headers[i], err = a.Header.Amend(a.installEntries(p, required)...)
		}
		if err != nil {
			return nil, fmt.Errorf("recording %s in the rpmdb: %w", a.Header.String(header.Name), err)
		}
	}
	return headers, nil
}

// installEntries returns the entries to add to a package's header. It records moved and dropped files
// as rpm's own --relocate and --excludepath do. If an added package requires a path that was moved or
// dropped, the package provides that path as a capability, so the requirement is still met.
func (a Added) installEntries(p *rpm.Package, required map[string]bool) []header.Entry {
	paths, states := slices.Clone(p.Files), make([]uint64, len(p.Files))
	var gone []string
	for i, packaged := range p.Files {
		if a.Place == nil {
			break
		}
		where, present := a.Place(packaged)
		if present {
			paths[i] = where
		} else {
			states[i] = stateNotInstalled
		}
		if required[packaged] && (!present || where != packaged) {
			gone = append(gone, packaged)
		}
	}
	entries := []header.Entry{
		header.Int32s(header.InstallTime, installTime), header.Int32s(header.InstallTID, installTime),
		header.Int32s(header.InstallColor, installColor), header.Chars(header.FileStates, states...),
	}
	if !a.ModTime.IsZero() {
		entries = append(entries,
			header.Int32s(header.FileMTimes, slices.Repeat([]uint64{uint64(a.ModTime.Unix())}, len(paths))...))
	}
	if !slices.Equal(paths, p.Files) {
		entries = append(append(entries, header.Paths(paths)...),
			header.Int32s(header.OrigDirIndexes, a.Header.Ints(header.DirIndexes)...),
			header.Strings(header.OrigBaseNames, a.Header.Strings(header.BaseNames)...),
			header.Strings(header.OrigDirNames, a.Header.Strings(header.DirNames)...))
	}
	if len(gone) > 0 {
		entries = append(entries,
			header.Strings(header.ProvideName, append(a.Header.Strings(header.ProvideName), gone...)...),
			header.Int32s(header.ProvideFlags, append(a.Header.Ints(header.ProvideFlags), make([]uint64, len(gone))...)...),
			header.Strings(header.ProvideVersion,
				append(a.Header.Strings(header.ProvideVersion), make([]string, len(gone))...)...))
	}
	return entries
}
