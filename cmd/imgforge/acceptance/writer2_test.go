package acceptance

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"time"
)

// writer2 is writer1 with what format 2 adds, and is frozen likewise.
type writer2 struct{ *writer1 }

// withHeaders adds those headers that have a value to the first block of a text.
func withHeaders(text string, headers map[string]string) string {
	block, rest := pem.Decode([]byte(text))
	for name, value := range headers {
		if value != "" {
			block.Headers[name] = value
		}
	}
	return string(pem.EncodeToMemory(block)) + string(rest)
}

// Authority is older than what it signs, so only the header Issued tells a certificate's lifetime.
func (w writer2) Authority(name, commonName string) string {
	earlier := *w.writer1
	earlier.now = w.now.Add(-100 * day)
	return earlier.Authority(name, commonName)
}

// Pair is valid from its authority's start.
func (w writer2) Pair(holder, name, signer, usage, commonName, groups, hosts string) string {
	w.writer1.Pair(holder, name, signer, usage, commonName, groups, hosts)
	id := holder + "/" + name
	c, authority := w.certificates[id], w.certificates[signer]
	c.NotBefore = authority.NotBefore
	der := must(x509.CreateCertificate(rand.Reader, c, authority, w.privateKey(id).Public(), w.privateKey(signer)))
	return withHeaders(w.block(id+".crt", "CERTIFICATE", name, der), map[string]string{"Issued": w.now.Format(time.RFC3339)}) +
		w.key(id, name)
}

func (w writer2) HostKey(holder, machine, removed string) string {
	return withHeaders(w.writer1.HostKey(holder), map[string]string{"Machine": machine, "Removed": removed})
}
