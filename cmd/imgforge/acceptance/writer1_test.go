package acceptance

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/crypto/ssh"
)

// writer1 fills fresh keys into the frozen layout of a store of format 1, so that
// no key is committed. It is frozen too: it uses nothing of imgforge's, and must
// not follow a change to the product.
type writer1 struct {
	now          time.Time
	keys         map[string]*ecdsa.PrivateKey
	certificates map[string]*x509.Certificate
	// made has each value by its name, as a node must get it.
	made map[string]string
}

func newWriter1() *writer1 {
	return &writer1{time.Now().UTC().Truncate(time.Second), map[string]*ecdsa.PrivateKey{},
		map[string]*x509.Certificate{}, map[string]string{}}
}

const day = 24 * time.Hour

// block records a PEM block, and returns it with the given Name header.
func (w *writer1) block(id, kind, header string, der []byte) string {
	b := &pem.Block{Type: kind, Bytes: der}
	w.made[id] = string(pem.EncodeToMemory(b))
	if header != "" {
		b.Headers = map[string]string{"Name": header}
	}
	return string(pem.EncodeToMemory(b))
}

func (w *writer1) privateKey(name string) *ecdsa.PrivateKey {
	if w.keys[name] == nil {
		w.keys[name] = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	return w.keys[name]
}

func (w *writer1) key(name, header string) string {
	return w.block(name+".key", "EC PRIVATE KEY", header, must(x509.MarshalECPrivateKey(w.privateKey(name))))
}

func (w *writer1) sign(name, signer string, days time.Duration, c *x509.Certificate) {
	c.NotBefore, c.NotAfter, c.BasicConstraintsValid = w.now.Add(-2*day), w.now.Add(days*day), true
	c.KeyUsage |= x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
	w.certificates[name] = c
	w.certificates[name] = must(x509.ParseCertificate(
		must(x509.CreateCertificate(rand.Reader, c, w.certificates[signer], w.privateKey(name).Public(), w.privateKey(signer)))))
}

func (w *writer1) Key(name string) string { return w.key(name, "") }

func (w *writer1) Authority(name, commonName string) string {
	if w.certificates[name] == nil {
		w.sign(name, name, 3650, &x509.Certificate{Subject: pkix.Name{CommonName: commonName},
			DNSNames: []string{commonName}, IsCA: true, KeyUsage: x509.KeyUsageCertSign})
	}
	return w.block(name+".crt", "CERTIFICATE", "", w.certificates[name].Raw)
}

func (w *writer1) Pair(holder, name, signer, usage, commonName, groups, hosts string) string {
	c := &x509.Certificate{Subject: pkix.Name{CommonName: commonName, Organization: strings.Fields(groups)}}
	for _, word := range strings.Fields(usage) {
		c.ExtKeyUsage = append(c.ExtKeyUsage,
			map[string]x509.ExtKeyUsage{"server": x509.ExtKeyUsageServerAuth, "client": x509.ExtKeyUsageClientAuth}[word])
	}
	for _, host := range strings.Fields(hosts) {
		if ip := net.ParseIP(host); ip != nil {
			c.IPAddresses = append(c.IPAddresses, ip)
		} else {
			c.DNSNames = append(c.DNSNames, host)
		}
	}
	id := holder + "/" + name
	w.sign(id, signer, 365, c)
	return w.block(id+".crt", "CERTIFICATE", name, w.certificates[id].Raw) + w.key(id, name)
}

func (w *writer1) HostKey(holder string) string {
	_, key, _ := ed25519.GenerateKey(nil)
	return w.block(holder+"/ssh-host", "OPENSSH PRIVATE KEY", "ssh-host", must(ssh.MarshalPrivateKey(key, "")).Bytes)
}

func (w *writer1) Letters(name string, count int) string {
	w.made[name] = strings.ToLower(rand.Text()[:count])
	return w.made[name]
}

func (w *writer1) Base64(name string, count int) string {
	data := make([]byte, count)
	rand.Read(data)
	w.made[name] = base64.StdEncoding.EncodeToString(data)
	return w.made[name]
}

func (w *writer1) InDays(days time.Duration) string {
	return w.now.Add(days * day).Format(time.RFC3339)
}

// fill runs each file of a layout as a template.
func fill(layout string, data any) (files []txtar.File) {
	for _, file := range must(txtar.ParseFile(layout)).Files {
		var text bytes.Buffer
		must(0, must(template.New(file.Name).Parse(string(file.Data))).Execute(&text, data))
		files = append(files, txtar.File{Name: file.Name, Data: text.Bytes()})
	}
	return files
}

// writeStore writes the files of a plain store, or with a recipient the encrypted one. That has
// had a recipient removed, and one file is still under the key from before.
func writeStore(plain []txtar.File, dir string, recipient *age.X25519Recipient) {
	current, retired := must(age.GenerateX25519Identity()), must(age.GenerateX25519Identity())
	seal := func(data []byte, to age.Recipient) []byte {
		return must(io.ReadAll(must(age.EncryptReader(bytes.NewReader(data), to))))
	}
	for _, file := range plain {
		if name, secret := strings.CutPrefix(file.Name, "secrets/"); recipient != nil && secret && strings.Contains(name, "/") {
			key := current
			if name == "nodes/lb1.pem" {
				key = retired
			}
			file = txtar.File{Name: "secrets/encrypted/" + name + ".age", Data: seal(file.Data, key.Recipient())}
		}
		write(filepath.Join(dir, file.Name), file.Data)
	}
	if recipient == nil {
		return
	}
	keys := map[string]string{"Recipient": recipient.String(), "Current": current.String(), "Retired": retired.String()}
	for _, file := range fill(format1+"/encrypted.txtar", keys) {
		if strings.HasSuffix(file.Name, ".age") {
			file.Data = seal(file.Data, recipient)
		}
		write(filepath.Join(dir, file.Name), file.Data)
	}
}
