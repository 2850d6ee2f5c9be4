package secrets

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// OwnAuthority is an authority that the user brings.
type OwnAuthority struct {
	Certificate            []byte // PEM, perhaps a chain
	CertificateName        string // its path in the project
	CertificatePos, KeyPos diag.Pos
	// ReadKey is called only if the store has no authorities yet.
	ReadKey func() ([]byte, error)
}

// load reads the authority, and keeps only the certificate that matches the key. Trusting the rest of a chain would let
// anything that the root has signed log in to the cluster.
func (o OwnAuthority) load() (Credential, error) {
	data, err := o.ReadKey()
	if err != nil {
		return Credential{}, err
	}
	fault := func(at diag.Pos, hint, format string, args ...any) (Credential, error) {
		return Credential{}, diag.Errorf(at, "bad-authority", format, args...).WithHint("%s", hint).Err()
	}
	blocks := slices.DeleteFunc(blocksIn(data), func(b *pem.Block) bool { return !strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if len(blocks) == 0 {
		return fault(o.KeyPos, "name a PEM file with the authority's key", "the file holds no private key")
	}
	if strings.HasPrefix(blocks[0].Type, "ENCRYPTED") || blocks[0].Headers["DEK-Info"] != "" {
		return fault(o.KeyPos, "decrypt it with `openssl pkey`; the copy can go after the first render", "the key is encrypted")
	}
	key, err := parseKey(blocks[0])
	if _, edwards := key.(ed25519.PrivateKey); err != nil || edwards {
		return fault(o.KeyPos, "Kubernetes signs only with RSA and ECDSA keys", "the key cannot be read, or is of another type")
	}
	chain := certificatesIn(o.Certificate)
	i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return keyMatches(c, key) })
	if i < 0 {
		return fault(o.CertificatePos, "name the PEM certificate and the key of one authority",
			"no certificate in the file matches the key")
	}
	if c := chain[i]; !c.IsCA || c.KeyUsage != 0 && c.KeyUsage&x509.KeyUsageCertSign == 0 {
		return fault(o.CertificatePos, "it needs CA:TRUE and the keyCertSign usage",
			"the certificate of %q may not sign others", c.Subject.CommonName)
	}
	return Credential{Certificate: chain[i], CertificatePEM: encodeCertificate(chain[i]), KeyPEM: encode(blocks[0])}, nil
}

func certificatesIn(data []byte) (certificates []*x509.Certificate) {
	for _, block := range blocksIn(data) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}
