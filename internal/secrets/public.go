package secrets

import (
	"bytes"
	"crypto/x509"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
)

// firstCAFile has the certificate of the cluster's first CA, once that has been rotated. Its key is what identifies the
// cluster in the records of media and exports.
const firstCAFile = publicDir + "/first-ca.crt"

// PublicCA returns the cluster's CA certificate from pki/, which needs no key,
// or nil if there is none yet.
func PublicCA(dir string) ([]byte, error) { return readPublic(dir, CA.PublicFile()) }

// FirstCA is PublicCA for the CA that the cluster began with.
func FirstCA(dir string) ([]byte, error) {
	if first, err := readPublic(dir, firstCAFile); first != nil || err != nil {
		return first, err
	}
	return PublicCA(dir)
}

func readPublic(dir, name string) ([]byte, error) {
	data, found, err := (&Store{dir: dir}).read(name)
	if !found {
		return nil, err
	}
	if certificates := certificatesIn(data); len(certificates) > 0 {
		return []byte(encodeCertificate(certificates[0])), nil
	}
	return nil, diag.Errorf(diag.Pos{File: name}, "authority-mismatch", "this is not a certificate").
		WithHint("restore the file from git").Err()
}

// publishFirstCA has Commit write firstCAFile, if the CA has been rotated and that file is missing or damaged.
func (s *Store) publishFirstCA() {
	if former := s.Rotations.History[Subject(CA)].Former; len(former) > 0 {
		if first, _ := readPublic(s.dir, firstCAFile); string(first) != former[0].Public {
			s.pending[firstCAFile] = []byte(former[0].Public)
		}
	}
}

// checkPublic compares an authority with its public copy, and has Commit bring the copy up to date.
func (s *Store) checkPublic(name Authority, problems *diag.List) error {
	former := s.Rotations.History[Subject(name)].Former
	data, found, err := s.read(name.PublicFile())
	published, trusted := certificatesIn(data), certificatesIn([]byte(s.Trusted(name)))
	hasFormer := slices.ContainsFunc(former, func(k Key) bool {
		return slices.ContainsFunc(published, sameKeyAs(certificatesIn([]byte(k.Public))[0]))
	})
	switch inUse := findSameAuthority(data, s.Authorities[name]); {
	case found && inUse == nil && !hasFormer:
		problems.Add(diag.Errorf(diag.Pos{File: name.PublicFile()}, "authority-mismatch",
			"this is not the certificate in %s", s.path(clusterDir)).
			WithHint("if secrets/ belongs to another cluster or is from before a rotation, restore the right one; " +
				"if this file is damaged, delete it to have it copied again"))
	case inUse == nil || !inUse.Equal(trusted[0]), hasFormer && !slices.EqualFunc(published, trusted, (*x509.Certificate).Equal):
		s.pending[name.PublicFile()] = []byte(s.Trusted(name))
	}
	return err
}

func sameKeyAs(a *x509.Certificate) func(*x509.Certificate) bool {
	return func(b *x509.Certificate) bool {
		return bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
	}
}
