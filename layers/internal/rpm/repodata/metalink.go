package repodata

import (
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// Metalink lists a repository's mirrors, and vouches for their repomd.xml.
type Metalink struct {
	Mirrors   []string // base URLs that end in "/", the best first, and https before http
	checksums []rpm.Checksum
	ranks     map[string]int
}

// Matches reports whether repomd is the current repomd.xml, or one of the
// slightly older ones that the metalink still allows.
func (m *Metalink) Matches(repomd []byte) bool {
	return slices.ContainsFunc(m.checksums, func(c rpm.Checksum) bool { return c.Matches(repomd) })
}

// ParseMetalink reads a metalink for repomd.xml.
func ParseMetalink(name string, r io.Reader) (*Metalink, error) {
	m := &Metalink{ranks: map[string]int{}}
	err := read(name, r, "metalink", m.visit)
	switch {
	case err != nil:
		return nil, err
	case len(m.Mirrors) == 0:
		return nil, fault(diag.Pos{File: name},
			errors.New(
				"the metalink lists no http or https mirror; the repository may not exist for this release or architecture"))
	case len(m.checksums) == 0:
		return nil, fault(diag.Pos{File: name}, errors.New("the metalink has no SHA-256 or SHA-512 of repomd.xml"))
	}
	slices.SortStableFunc(m.Mirrors, func(a, b string) int {
		schemeA, _, _ := strings.Cut(a, ":")
		schemeB, _, _ := strings.Cut(b, ":")
		return cmp.Or(cmp.Compare(schemeB, schemeA), cmp.Compare(m.ranks[b], m.ranks[a]))
	})
	return m, nil
}

func (m *Metalink) visit(d *document, e xml.StartElement) (err error) {
	switch e.Name.Local {
	case "hash":
		var c rpm.Checksum
		err = d.checksum(e, &c)
		if c.Valid() && (c.Type == "sha256" || c.Type == "sha512") {
			m.checksums = append(m.checksums, c)
		}
		return err
	case "url":
		var address string
		err = d.text(&address)
		base, ok := strings.CutSuffix(address, "repodata/repomd.xml")
		if _, seen := m.ranks[base]; ok && !seen && isWebAddress(base) {
			m.Mirrors = append(m.Mirrors, base)
			m.ranks[base], _ = strconv.Atoi(attribute(e, "preference")) // without one, it comes last
		}
		return err
	case "file":
		if attribute(e, "name") != "repomd.xml" {
			return nil
		}
	}
	return d.children(func(child xml.StartElement) error { return m.visit(d, child) })
}
