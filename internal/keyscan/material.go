package keyscan

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"regexp"
	"strings"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"
)

// material is the private keys and certificates in a file.
type material struct {
	keys         []string // each by its public half: see PublicKey
	certificates [][]byte // DER, not yet parsed
}

// Keys returns the public halves of the private keys in a file.
func Keys(data []byte) []string {
	var m material
	(&decoder{visit: m.add}).walk(data, 0)
	return m.keys
}

// Certificates returns the certificates in a file.
func Certificates(data []byte) []*x509.Certificate {
	var m material
	(&decoder{visit: m.add}).walk(data, 0)
	return m.parsedCertificates()
}

// PublicKey spells a key as authorized_keys does, whichever format it was read from.
// It returns "" for a type of key that no cluster has.
func PublicKey(key crypto.PublicKey) string {
	public, err := ssh.NewPublicKey(key)
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))
}

// asn1Sequence is the first byte of any key or certificate in DER.
const asn1Sequence = 0x30

var ageIdentity = regexp.MustCompile(`AGE-SECRET-KEY-1[0-9A-Z]{58}`)

// add takes a file, or something that was decoded from one.
func (m *material) add(data []byte) {
	switch {
	case bytes.HasPrefix(data, []byte("openssh-key-v1\x00")):
		key, _ := ssh.ParseRawPrivateKey(pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: data}))
		m.addKey(key)
	case len(data) > 0 && data[0] == asn1Sequence:
		m.addDER(data)
	}
	if !bytes.Contains(data, []byte("AGE-SECRET-KEY-1")) {
		return
	}
	for _, text := range ageIdentity.FindAllString(string(data), -1) {
		identity, err := age.ParseX25519Identity(text)
		if err == nil {
			m.keys = append(m.keys, identity.Recipient().String())
		}
	}
}

func (m *material) addDER(data []byte) {
	var value asn1.RawValue
	if _, err := asn1.Unmarshal(data, &value); err != nil {
		return
	}
	if key := parseDERKey(value.FullBytes); key != nil {
		m.addKey(key)
	} else {
		m.certificates = append(m.certificates, value.FullBytes)
	}
}

// parseDERKey returns nil if der is not a private key.
func parseDERKey(der []byte) crypto.PrivateKey {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	return nil
}

func (m *material) addKey(key any) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return
	}
	public := PublicKey(signer.Public())
	if public != "" {
		m.keys = append(m.keys, public)
	}
}

func (m *material) parsedCertificates() (certificates []*x509.Certificate) {
	for _, der := range m.certificates {
		certificate, err := x509.ParseCertificate(der)
		if err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}
