package secrets

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Credential is a certificate and its key.
type Credential struct {
	Certificate            *x509.Certificate
	CertificatePEM, KeyPEM string
	key                    crypto.Signer
}

// newKey returns a key and its PEM, in the encodings that kubeadm uses.
func newKey(algorithm string) (crypto.Signer, string, error) {
	if size, isRSA := strings.CutPrefix(algorithm, "RSA-"); isRSA {
		bits, _ := strconv.Atoi(size)
		key, err := rsa.GenerateKey(rand.Reader, bits)
		if err != nil {
			return nil, "", fmt.Errorf("make an %s key: %w", algorithm, err)
		}
		return key, encode(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
	}
	curve := elliptic.P256()
	if algorithm == "ECDSA-P384" {
		curve = elliptic.P384()
	}
	key, err := ecdsa.GenerateKey(curve, rand.Reader)
	if err != nil {
		return nil, "", fmt.Errorf("make an %s key: %w", algorithm, err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, encode(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
}

func algorithmOf(key crypto.PublicKey) string {
	switch key := key.(type) {
	case *rsa.PublicKey:
		return "RSA-" + strconv.Itoa(key.N.BitLen())
	case *ecdsa.PublicKey:
		return "ECDSA-P" + strconv.Itoa(key.Params().BitSize)
	}
	return ""
}

func parseKey(block *pem.Block) (crypto.Signer, error) {
	var key crypto.PrivateKey
	err := errors.ErrUnsupported
	switch block.Type {
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case "PRIVATE KEY":
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	if signer, ok := key.(crypto.Signer); ok && err == nil {
		return signer, nil
	}
	return nil, errors.New("it is damaged: the key cannot be read")
}

// Signer returns the private half of an authority's key, or of the service account key.
func (k Key) Signer() (crypto.Signer, error) { return parseKey(firstBlock([]byte(k.Private))) }

// publicHalf returns the public half of a PEM key, as PEM.
func publicHalf(private string) (string, error) {
	key, err := Key{Private: private}.Signer()
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	return encode(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), err
}

func parseCredential(certificate, key *pem.Block) (Credential, error) {
	c := Credential{CertificatePEM: encode(certificate), KeyPEM: encode(key)}
	var err error
	if c.key, err = parseKey(key); err != nil {
		return c, err
	}
	if c.Certificate, err = x509.ParseCertificate(certificate.Bytes); err != nil {
		return c, errors.New("it is damaged: the certificate cannot be read")
	}
	if !keyMatches(c.Certificate, c.key) {
		return c, errors.New("it is damaged: the certificate and its key do not match")
	}
	return c, nil
}

func keyMatches(certificate *x509.Certificate, key crypto.Signer) bool {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(certificate.PublicKey)
}

func blocksIn(data []byte) (blocks []*pem.Block) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}

// firstBlock returns an empty block if data has none.
func firstBlock(data []byte) *pem.Block {
	if block, _ := pem.Decode(data); block != nil {
		return block
	}
	return &pem.Block{}
}

// encode leaves the block's headers out.
func encode(block *pem.Block) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
}

func encodeCertificate(c *x509.Certificate) string {
	return encode(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})
}
