package certs_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render/check/certs"
	"github.com/imgforge/imgforge/render/check/kubernetes/kubetest"
)

type testCase = kubetest.Case

var (
	file = kubetest.File
	args = kubetest.KubeletArgs
)

const day = 24 * time.Hour

func list(items ...string) []string { return items }

func run(t *testing.T, cases []testCase) { kubetest.Run(t, certs.Rules, cases) }

func service(lines string) string { return kubetest.Unit("probe.service", "[Service]\n"+lines) }

// pair is a certificate and its key, in PEM.
type pair struct {
	crt, key    string
	certificate *x509.Certificate
	private     *ecdsa.PrivateKey
}

type option func(*x509.Certificate)

func asAuthority(c *x509.Certificate) { c.IsCA, c.KeyUsage = true, x509.KeyUsageCertSign }

func valid(from, until time.Duration) option {
	return func(c *x509.Certificate) { c.NotBefore, c.NotAfter = time.Now().Add(from), time.Now().Add(until) }
}

func only(usage x509.ExtKeyUsage) option {
	return func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{usage} }
}

func hosts(names ...string) option {
	return func(c *x509.Certificate) {
		for _, name := range names {
			if ip := net.ParseIP(name); ip != nil {
				c.IPAddresses = append(c.IPAddresses, ip)
			} else {
				c.DNSNames = append(c.DNSNames, name)
			}
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func authority(name string, options ...option) pair {
	return pair{}.issue(name, append(options, asAuthority)...)
}

// issue signs with p, or with the new key itself if p is zero.
func (p pair) issue(name string, options ...option) pair {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true}
	for _, apply := range append([]option{valid(-9*day, 4000*day)}, options...) {
		apply(template)
	}
	if p.private == nil {
		p = pair{certificate: template, private: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, p.certificate, key.Public(), p.private))
	return pair{encode("CERTIFICATE", der), encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
		must(x509.ParseCertificate(der)), key}
}

func encode(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// at returns the pair as STEM.crt and STEM.key, after some other files.
func (p pair) at(stem string, others ...string) []string {
	return append(others, file(stem+".crt", 0o644, p.crt), file(stem+".key", 0o600, p.key))
}

func kubeconfig(server, cluster, user string) string {
	return "apiVersion: v1\nkind: Config\ncurrent-context: x\ncontexts: [{name: x, context: {cluster: c, user: u}}]\n" +
		"clusters:\n  - name: c\n    cluster:\n      server: " + server +
		"\n      " + cluster + "\nusers:\n  - name: u\n    user:\n      " + user
}

func embedded(server, ca, crt, key string) string {
	data := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return kubeconfig(server, "certificate-authority-data: "+data(ca),
		"client-certificate-data: "+data(crt)+"\n      client-key-data: "+data(key))
}
