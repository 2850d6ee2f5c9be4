package certs

import (
	"crypto/x509"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/kubernetes"
	"github.com/imgforge/imgforge/render/check/model"
)

// checkUse checks that a file holds the kind of credential that a process's flag expects.
func (s *checker) checkUse(p *kubernetes.Process, r reference, used *item, all []reference) {
	partner := func(use purpose) *item {
		for _, other := range slices.Backward(all) {
			if other.use == use && other.stem == r.stem {
				return s.open(p, other.Flag)
			}
		}
		return nil
	}
	who := r.Label + " of " + processName(p)
	switch r.use {
	case forCertificate, forAuthority:
		s.expect(used, r.use, who, p.IsComponent())
	case forKey:
		certificate := partner(forCertificate)
		// A flag with "key" in its name may mean a public key or a password, unless a certificate's flag goes with it.
		if r.Name != "service-account-key-file" && (certificate != nil || p.IsComponent()) {
			s.expect(used, forKey, who, p.IsComponent())
		}
		s.checkPair(certificate, used)
	}
}

// expect reports an item that does not hold the certificate or key that it is used as. plainPEM is set for readers such as
// Kubernetes, which take neither DER nor encrypted keys.
func (s *checker) expect(i *item, use purpose, who string, plainPEM bool) {
	if _, own := userPlace(i); !own {
		return
	}
	m := i.material()
	want, has := "certificate", m.hasCertificate
	if use == forKey {
		want, has = "private key", m.hasKey && !m.ssh
	}
	var problem string
	switch {
	case m.damaged != "" && i.file != nil: // checkContents reports it
		return
	case !has:
		problem = "holds " + m.summary()
	case m.indented:
		problem = "has text or spaces before -----BEGIN"
	case plainPEM && m.der:
		problem = "is in DER, and not in PEM"
	case plainPEM && use == forKey && m.encrypted:
		problem = "is encrypted"
	default:
		return
	}
	s.Report(diag.Errorf(i.at, "certificate-unreadable",
		"%s %s, so it cannot be loaded as the %s for %s", i.name, problem, want, who).
		WithHint("put the whole %s there, in PEM and unencrypted", want), i.subject)
}

func (m *material) summary() string {
	switch {
	case m.damaged != "":
		return "a damaged " + strings.ToLower(m.damaged)
	case m.hasCertificate:
		return "a certificate and no key"
	case m.ssh:
		return "an SSH key"
	case m.hasKey:
		return "a private key and no certificate"
	case m.publicKeys != nil:
		return "only a public key"
	}
	return "no certificate or key"
}

func (s *checker) checkPair(certificate, key *item) {
	at, own := userPlace(key, certificate)
	if !own {
		return
	}
	leaf, public := certificate.material().leaf(), key.material().key
	if leaf != nil && public != nil && !sameKey(public, leaf.PublicKey) {
		if key.issued && leaf.IsCA && s.isRealAuthority(leaf) {
			return
		}
		if key.file != nil && !key.file.BuiltIn {
			// Point at the key's file, so that all the users of the pair give one finding.
			at = key.file.Pos
		}
		hint := "use the key for which the certificate was issued, or issue a certificate for this key"
		if slices.ContainsFunc(certificate.material().certificates,
			func(c certificateAt) bool { return sameKey(public, c.PublicKey) }) {
			hint = "put the key's own certificate first, and its authorities after it"
		}
		s.Report(diag.Errorf(at, "key-mismatch", "%s is not the key of the certificate in %s, so nothing can load the pair",
			key.name, certificate.name).WithHint("%s", hint), key.subject, certificate.subject)
	}
}

// trust describes one side of a TLS connection verifying the other: the certificate that is presented, the authorities
// that must have signed it, and what fails if they have not.
type trust struct {
	presented, authorities *item
	usage                  x509.ExtKeyUsage
	effect                 string
	doubtful               bool
}

func (s *checker) checkTrust(t trust) {
	at, own := userPlace(t.presented, t.authorities)
	if !own {
		return
	}
	leaf, authorities := t.presented.material().leaf(), t.authorities.material()
	if leaf == nil || authorities.leaf() == nil {
		return
	}
	var f diag.Finding
	switch {
	case !t.presented.material().chainsTo(authorities) && !s.trustsRealAuthority(t):
		f = diag.Errorf(at, "certificate-signer", "%s, issued by %q, is not signed by an authority in %s, so %s",
			t.presented.name, issuerOf(leaf), t.authorities.name, t.effect).
			WithHint("have that authority sign it, append any intermediate certificate to it, or trust its signer too")
	case !allows(leaf, t.usage):
		name := map[x509.ExtKeyUsage]string{x509.ExtKeyUsageServerAuth: "serverAuth",
			x509.ExtKeyUsageClientAuth: "clientAuth"}[t.usage]
		f = diag.Errorf(at, "certificate-signer", "%s lacks the extended key usage %s, so %s", t.presented.name, name, t.effect).
			WithHint("issue it again with %s", name)
	default:
		return
	}
	s.Report(model.WarnIf(t.doubtful, f), t.presented.subject, t.authorities.subject)
}

// realAuthority returns the cluster's real authority for a common name. `check` reads no secrets, so the certificates that
// imgforge issued for it may come from a throwaway authority of that name.
func (s *checker) realAuthority(name string) *material { return parse(s.System.Authorities[name]) }

func (s *checker) isRealAuthority(c *x509.Certificate) bool {
	for name := range s.System.Authorities {
		if s.realAuthority(name).holds(c.PublicKey) {
			return true
		}
	}
	return false
}

// trustsRealAuthority repeats a failed check with the cluster's real authority in place of a throwaway one.
func (s *checker) trustsRealAuthority(t trust) bool {
	presented, authorities := t.presented.material(), t.authorities.material()
	if t.presented.issued {
		presented = s.realAuthority(presented.leaf().Issuer.CommonName)
	}
	if t.authorities.issued {
		authorities = s.realAuthority(authorities.leaf().Subject.CommonName)
	}
	return presented.leaf() != nil && presented.chainsTo(authorities)
}

func allows(c *x509.Certificate, usage x509.ExtKeyUsage) bool {
	unrestricted := len(c.ExtKeyUsage)+len(c.UnknownExtKeyUsage) == 0
	return usage == x509.ExtKeyUsageAny || unrestricted || slices.Contains(c.ExtKeyUsage, usage) ||
		slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageAny)
}
