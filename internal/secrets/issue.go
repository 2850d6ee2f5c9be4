package secrets

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

const (
	authorityLifetime = 3650 * 24 * time.Hour
	// backdate covers a hardware clock that is on local time, in any zone, and slow too.
	backdate = 48 * time.Hour
)

// Request describes a certificate.
type Request struct {
	Name           string // within its holder's secrets
	Signer         Authority
	CommonName     string
	Organization   []string
	Server, Client bool
	Hosts          []string // DNS names and IP addresses
	// SelfRenewed is set if the holder signs the certificate again by itself, with the same key.
	SelfRenewed bool

	forUser bool
}

func (r Request) template() *x509.Certificate {
	c := &x509.Certificate{
		Subject:               pkix.Name{CommonName: r.CommonName, Organization: r.Organization},
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		BasicConstraintsValid: true,
	}
	if r.Server {
		c.ExtKeyUsage = append(c.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if r.Client {
		c.ExtKeyUsage = append(c.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(r.Hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			c.IPAddresses = append(c.IPAddresses, ip)
		} else {
			c.DNSNames = append(c.DNSNames, host)
		}
	}
	return c
}

func (s *Store) selfSign(commonName, serialNumber string) (Credential, error) {
	template := Request{CommonName: commonName, Hosts: []string{commonName}}.template()
	template.IsCA, template.Subject.SerialNumber = true, serialNumber
	template.KeyUsage |= x509.KeyUsageCertSign
	return s.sign(template, s.fromNow(backdate, authorityLifetime), Credential{})
}

func (s *Store) fromNow(backdate, lifetime time.Duration) validity {
	return validity{s.Now.Add(-backdate), s.Now.Add(lifetime)}
}

// sign makes a key and its certificate, which is self-signed if signer is zero.
func (s *Store) sign(template *x509.Certificate, valid validity, signer Credential) (Credential, error) {
	key, keyPEM, err := newKey(s.Algorithm)
	if err != nil {
		return Credential{}, err
	}
	template.NotBefore, template.NotAfter = valid.from, valid.until
	if signer.key == nil {
		signer = Credential{Certificate: template, key: key}
	}
	template.NotAfter = capExpiry(signer.Certificate, template.NotAfter)
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Certificate, key.Public(), signer.key)
	if err != nil {
		return Credential{}, fmt.Errorf("sign the certificate of %s: %w", template.Subject.CommonName, err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return Credential{}, err
	}
	return Credential{certificate, encodeCertificate(certificate), keyPEM, key}, nil
}

// capExpiry returns expiry, or the signer's expiry if that comes first.
func capExpiry(signer *x509.Certificate, expiry time.Time) time.Time {
	if signer.NotAfter.Before(expiry) {
		return signer.NotAfter
	}
	return expiry
}

// Transient returns a certificate that is not kept. It serves a running cluster,
// whose clocks are set, so it is hardly backdated.
func (s *Store) Transient(r Request, lifetime time.Duration) (Credential, error) {
	r.forUser = true
	return s.issueBy(s.signer(r), r, s.fromNow(5*time.Minute, lifetime))
}

// Trial returns a client certificate of an authority's key, with which to find out whether that key is accepted.
func (k Key) Trial(commonName string) (Credential, error) {
	signer, err := k.Credential()
	if err != nil {
		return Credential{}, err
	}
	s := &Store{Options: Options{Algorithm: algorithmOf(signer.key.Public())}}
	// It is as valid as its authority, so that no clock can be the reason for a refusal.
	valid := validity{signer.Certificate.NotBefore, signer.Certificate.NotAfter}
	return s.sign(Request{CommonName: commonName, Client: true}.template(), valid, signer)
}

// signer returns the authority that signs a request.
func (s *Store) signer(r Request) Credential {
	if r.forUser && r.Signer == CA {
		issuer, _ := s.Issuer().Credential() // Open has checked it
		return issuer
	}
	return s.Authorities[r.Signer]
}

// isOfFormerAuthority reports whether a certificate is due only because a rotation has replaced its authority.
func (s *Store) isOfFormerAuthority(have *x509.Certificate, r Request) bool {
	return slices.ContainsFunc(s.Rotations.History[Subject(r.Signer)].Former, func(former Key) bool {
		authority := certificatesIn([]byte(former.Public))[0]
		return !sameKeyAs(authority)(s.signer(r).Certificate) && have.CheckSignatureFrom(authority) == nil
	})
}

// issueBy makes a certificate. A user's own authority may have constraints that
// forbid it, which would otherwise show only as failed handshakes at boot.
func (s *Store) issueBy(signer Credential, r Request, valid validity) (Credential, error) {
	credential, err := s.sign(r.template(), valid, signer)
	own, constrained := s.Own[r.Signer]
	if err != nil || !constrained {
		return credential, err
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), CurrentTime: s.Now}
	options.Roots.AddCert(signer.Certificate)
	for _, usage := range credential.Certificate.ExtKeyUsage {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := credential.Certificate.Verify(options); err != nil {
			return Credential{}, diag.Errorf(own.CertificatePos, "bad-authority",
				"the authority may not issue the %s certificate: %v", r.Name, err).
				WithHint("use one without name constraints or an extended key usage").Err()
		}
	}
	return credential, nil
}

// reissueReason says why a stored certificate no longer fits a request, or returns "".
func (s *Store) reissueReason(have *x509.Certificate, issued time.Time, r Request) string {
	want, signer := r.template(), s.signer(r).Certificate
	due := capExpiry(signer, issued.Add(s.CertificateLifetime))
	ending := s.expiryReason(issued, have.NotAfter, certificateMargin)
	switch {
	case ending != "" && have.NotAfter.Before(signer.NotAfter): // else a new one would end no later
		return ending
	case s.Now.Before(have.NotBefore):
		return "it is not valid before " + Date(have.NotBefore)
	case have.NotAfter.Sub(due).Abs() > time.Second:
		return "pki.certificateLifetime, or the authority's, changed"
	case have.Subject.CommonName != r.CommonName || !slices.Equal(have.Subject.Organization, r.Organization) ||
		!slices.Equal(have.ExtKeyUsage, want.ExtKeyUsage):
		return "its subject changed"
	case !slices.Equal(have.DNSNames, want.DNSNames) || !slices.EqualFunc(have.IPAddresses, want.IPAddresses, net.IP.Equal):
		return "its names or addresses changed"
	case algorithmOf(have.PublicKey) != s.Algorithm:
		return "pki.algorithm changed"
	case have.CheckSignatureFrom(signer) != nil:
		return "this cluster's authority did not sign it"
	}
	return ""
}
