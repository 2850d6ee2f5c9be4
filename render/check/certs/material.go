package certs

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/render/check/model"
)

// material is the certificates and keys in a file, or in a field of a kubeconfig.
type material struct {
	certificates []certificateAt
	publicKeys   []crypto.PublicKey
	// key is the public half of the first private key, if Go can read that.
	key                crypto.PublicKey
	hasKey, encrypted  bool
	hasCertificate     bool   // one that Go cannot read counts too
	damaged            string // the label of the first block that is not what it says
	damagedAt          int
	der, indented, ssh bool
}

type certificateAt struct {
	*x509.Certificate
	offset int
}

func materialOf(f *model.File) *material {
	return model.Memo(f, func(f *model.File) *material { return parse(f.Text) })
}

var (
	blockStart = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----`)
	indent     = regexp.MustCompile(`(?m)^[ \t]+`)
)

// parse reads PEM, also where it is indented within another file, or else DER.
func parse(text string) *material {
	m := &material{}
	if !strings.Contains(text, "-----BEGIN ") {
		if strings.HasPrefix(text, "\x30") {
			m.der = m.addCertificate([]byte(text), 0) || m.addKey([]byte(text))
		}
		return m
	}
	starts := blockStart.FindAllStringSubmatchIndex(text, -1)
	for i, start := range starts {
		end := len(text)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		at, label := start[0], text[start[2]:start[3]]
		m.indented = m.indented || at > 0 && text[at-1] != '\n' && text[:at] != "\ufeff"
		block, _ := pem.Decode([]byte(indent.ReplaceAllString(text[at:end], "")))
		if !m.add(label, block, at) && m.damaged == "" {
			m.damaged, m.damagedAt = label, at
		}
	}
	return m
}

// add adds a PEM block, which is nil if it could not be decoded. It reports whether the block holds what its label says.
func (m *material) add(label string, block *pem.Block, at int) bool {
	isKey := strings.HasSuffix(label, "PRIVATE KEY")
	switch {
	case block == nil:
		return !isKey && label != "CERTIFICATE"
	case label == "CERTIFICATE":
		return m.addCertificate(block.Bytes, at)
	case label == "TRUSTED CERTIFICATE" || label == "PKCS7":
		m.hasCertificate = true
	case label == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
		m.hasKey, m.encrypted = true, true
	case label == "OPENSSH PRIVATE KEY":
		m.hasKey, m.ssh = true, true
		m.encrypted = !strings.HasPrefix(string(block.Bytes), "openssh-key-v1\x00\x00\x00\x00\x04none")
	case label == "DSA PRIVATE KEY":
		m.hasKey = true
	case isKey:
		return m.addKey(block.Bytes)
	case strings.HasSuffix(label, "PUBLIC KEY"):
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			m.publicKeys = append(m.publicKeys, key)
		}
	}
	return true
}

func (m *material) addCertificate(der []byte, at int) bool {
	parsed, err := x509.ParseCertificate(der)
	if err == nil {
		m.certificates = append(m.certificates, certificateAt{parsed, at})
	}
	whole := err == nil || isUnsupportedByGo(err)
	m.hasCertificate = m.hasCertificate || whole
	return whole
}

func (m *material) addKey(der []byte) bool {
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil && !isUnsupportedByGo(err) {
		key, err = x509.ParseECPrivateKey(der)
	}
	if err != nil && !isUnsupportedByGo(err) {
		key, err = x509.ParsePKCS1PrivateKey(der)
	}
	if err != nil && !isUnsupportedByGo(err) {
		return false
	}
	if signer, ok := key.(crypto.Signer); ok && err == nil && !m.hasKey {
		m.key = signer.Public()
	}
	m.hasKey = true
	return true
}

// isUnsupportedByGo reports whether Go refused a certificate or key that OpenSSL may well accept. crypto/x509 exports no
// errors for these cases, so only the message tells.
func isUnsupportedByGo(err error) bool {
	return slices.ContainsFunc([]string{"negative serial", "unknown algorithm", "elliptic curve", "ECDSA parameters"},
		func(reason string) bool { return strings.Contains(err.Error(), reason) })
}

// leaf returns the certificate that a program presents, or nil.
func (m *material) leaf() *x509.Certificate {
	if len(m.certificates) == 0 {
		return nil
	}
	return m.certificates[0].Certificate
}

func sameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// holds reports whether any certificate or key in m has this public key.
func (m *material) holds(key crypto.PublicKey) bool {
	return sameKey(key, m.key) ||
		slices.ContainsFunc(m.publicKeys, func(other crypto.PublicKey) bool { return sameKey(key, other) }) ||
		slices.ContainsFunc(m.certificates, func(c certificateAt) bool { return sameKey(key, c.PublicKey) })
}

// chainsTo reports whether one of the authorities signed the leaf, directly or through m's other certificates. It ignores
// dates and usages, which other rules check.
func (m *material) chainsTo(authorities *material) bool {
	const longestChain = 8
	current := m.leaf()
	for range longestChain {
		signs := func(c certificateAt) bool {
			return string(c.RawSubject) == string(current.RawIssuer) && current.CheckSignatureFrom(c.Certificate) == nil
		}
		if slices.ContainsFunc(authorities.certificates, func(c certificateAt) bool { return c.Equal(current) || signs(c) }) {
			return true
		}
		next := slices.IndexFunc(m.certificates, func(c certificateAt) bool { return !c.Equal(current) && signs(c) })
		if next < 0 {
			break
		}
		current = m.certificates[next].Certificate
	}
	return false
}

func subjectOf(c *x509.Certificate) string { return cmp.Or(c.Subject.CommonName, c.Subject.String()) }
func issuerOf(c *x509.Certificate) string  { return cmp.Or(c.Issuer.CommonName, c.Issuer.String()) }
