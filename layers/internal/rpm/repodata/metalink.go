package repodata

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// Metalink lists a repository's mirrors, and the digests that their repomd.xml may have.
type Metalink struct {
	Mirrors   []string // base URLs that end in "/", the best first, and https before http
	checksums []rpm.Checksum
}

// Matches reports whether repomd is the current repomd.xml, or one of the
// slightly older ones that the metalink still allows.
func (m *Metalink) Matches(repomd []byte) bool {
	return slices.ContainsFunc(m.checksums, func(c rpm.Checksum) bool { return c.Matches(repomd) })
}

type metalinkFile struct {
	Name        string     `xml:"name,attr"`
	Hashes      []checksum `xml:"verification>hash"`
	OlderHashes []checksum `xml:"alternates>alternate>verification>hash"`
	URLs        []struct {
		Preference string `xml:"preference,attr"`
		Address    text   `xml:",chardata"`
	} `xml:"resources>url"`
}

// ParseMetalink reads a metalink for repomd.xml.
func ParseMetalink(name string, r io.Reader) (*Metalink, error) {
	m, preferences := &Metalink{}, map[string]int{}
	err := decodeEach(name, r, "metalink", "file", func(file *metalinkFile) error {
		if file.Name != "repomd.xml" {
			return nil
		}
		for _, hash := range slices.Concat(file.Hashes, file.OlderHashes) {
			if c := hash.value(); c.Valid() && (c.Type == "sha256" || c.Type == "sha512") {
				m.checksums = append(m.checksums, c)
			}
		}
		for _, u := range file.URLs {
			base, ok := strings.CutSuffix(string(u.Address), "repodata/repomd.xml")
			if _, seen := preferences[base]; ok && !seen && isWebAddress(base) {
				m.Mirrors = append(m.Mirrors, base)
				preferences[base], _ = strconv.Atoi(u.Preference) // a mirror without a preference comes last
			}
		}
		return nil
	})
	switch at := (diag.Pos{File: name}); {
	case err != nil:
		return nil, err
	case len(m.Mirrors) == 0:
		return nil, fault(at, errors.New("the metalink lists no http or https mirror; "+
			"the repository may not exist for this release or architecture"))
	case len(m.checksums) == 0:
		return nil, fault(at, errors.New("the metalink has no SHA-256 or SHA-512 of repomd.xml"))
	}
	slices.SortStableFunc(m.Mirrors, func(a, b string) int {
		schemeA, _, _ := strings.Cut(a, ":")
		schemeB, _, _ := strings.Cut(b, ":")
		return cmp.Or(cmp.Compare(schemeB, schemeA), cmp.Compare(preferences[b], preferences[a]))
	})
	return m, nil
}
