package secrets_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/secrets"
)

const day = 24 * time.Hour

var (
	start   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	options = secrets.Options{Now: start, Algorithm: "ECDSA-P256", CertificateLifetime: 365 * day, TokenLifetime: 30 * day}
	request = secrets.Request{Name: "server", Signer: secrets.CA,
		CommonName: "a", Server: true, Hosts: []string{"a", "192.0.2.1"}}
)

type issued struct {
	*secrets.Store
	node  secrets.Node
	token *secrets.Token
}

func issue(dir string, o secrets.Options, r secrets.Request) (i issued, err error) {
	if i.Store, err = secrets.Open(dir, o); err != nil {
		return i, err
	}
	if i.node, err = i.Node("a", []secrets.Request{r}); err != nil {
		return i, err
	}
	if i.token, err = i.Token("worker"); err != nil {
		return i, err
	}
	return i, i.Commit()
}

func mustIssue(t *testing.T, dir string, o secrets.Options, r secrets.Request) issued {
	t.Helper()
	i, err := issue(dir, o, r)
	if err != nil {
		t.Fatal(err)
	}
	return i
}

func wantRule(t *testing.T, err error, rule string) {
	t.Helper()
	if problems, _ := errors.AsType[diag.List](err); len(problems) == 0 || problems[0].Rule != rule {
		t.Errorf("got %v, want [%s]", err, rule)
	}
}

func TestReissuesOnlyWhatNoLongerServes(t *testing.T) {
	for name, c := range map[string]struct {
		change             func(*secrets.Options, *secrets.Request)
		certificate, token string // the reason in the notice
	}{
		"a day later": {change: func(o *secrets.Options, r *secrets.Request) {
			o.Now, r.Hosts = start.Add(day), []string{"192.0.2.1", "a", "a"}
		}},
		"a month later": {change: func(o *secrets.Options, _ *secrets.Request) {
			o.Now = start.Add(30 * day)
		}, token: "expired on 2030-01-31"},
		"a year later": {change: func(o *secrets.Options, _ *secrets.Request) { o.Now = start.Add(365 * day) },
			certificate: "expired on 2031-01-01", token: "expired"},
		"two hours before the token ends": {
			change: func(o *secrets.Options, _ *secrets.Request) { o.Now = start.Add(30*day - 2*time.Hour) },
			token:  "was to expire on 2030-01-31",
		},
		"two days before the token ends": {change: func(o *secrets.Options, _ *secrets.Request) { o.Now = start.Add(28 * day) }},
		"two days before the certificate ends": {
			change:      func(o *secrets.Options, _ *secrets.Request) { o.Now = start.Add(363 * day) },
			certificate: "was to expire on 2031-01-01", token: "expired",
		},
		"new address": {change: func(_ *secrets.Options, r *secrets.Request) {
			r.Hosts = []string{"a", "192.0.2.2"}
		}, certificate: "addresses changed"},
		"new group": {change: func(_ *secrets.Options, r *secrets.Request) {
			r.Organization = []string{"g"}
		}, certificate: "subject changed"},
		"new signer": {change: func(_ *secrets.Options, r *secrets.Request) { r.Signer = secrets.EtcdCA },
			certificate: "did not sign"},
		"new algorithm": {change: func(o *secrets.Options, _ *secrets.Request) { o.Algorithm = "RSA-2048" },
			certificate: "algorithm changed"},
		"shorter lives": {change: func(o *secrets.Options, _ *secrets.Request) {
			o.CertificateLifetime, o.TokenLifetime = day, day
		}, certificate: "certificateLifetime", token: "tokenLifetime"},
		"longer life": {change: func(o *secrets.Options, _ *secrets.Request) { o.CertificateLifetime *= 2 },
			certificate: "certificateLifetime"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, o, r := t.TempDir(), options, request
			first := mustIssue(t, dir, o, r)
			c.change(&o, &r)
			second := mustIssue(t, dir, o, r)
			notices := strings.Join(second.Notices, "\n")
			kept := first.node.Credentials["server"].KeyPEM == second.node.Credentials["server"].KeyPEM
			if kept != (c.certificate == "") || !strings.Contains(notices, c.certificate) {
				t.Errorf("certificate kept: %t; notices: %s", kept, notices)
			}
			if kept := first.token.Bearer() == second.token.Bearer(); kept != (c.token == "") ||
				!strings.Contains(notices, c.token) || strings.Contains(notices, second.token.Secret) {
				t.Errorf("token kept: %t; notices: %s", kept, notices)
			}
			if first.node.HostKey != second.node.HostKey ||
				first.Authorities[secrets.CA].KeyPEM != second.Authorities[secrets.CA].KeyPEM ||
				first.EncryptionKey != second.EncryptionKey {
				t.Error("a secret that must last was replaced")
			}
			if third := mustIssue(t, dir, o, r); third.Notices != nil {
				t.Errorf("reissued twice: %q", third.Notices)
			}
		})
	}
}

func TestValidOnASlowClock(t *testing.T) {
	i := mustIssue(t, t.TempDir(), options, request)
	roots := x509.NewCertPool()
	roots.AddCert(i.Authorities[secrets.CA].Certificate)
	if _, err := i.node.Credentials["server"].Certificate.Verify(x509.VerifyOptions{Roots: roots,
		DNSName: "192.0.2.1", CurrentTime: start.Add(-day)}); err != nil {
		t.Error(err)
	}
}

func TestDamageIsAnErrorAndReplacesNothing(t *testing.T) {
	other := t.TempDir()
	mustIssue(t, other, options, request)
	cut := func(path, _ string) error { return os.Truncate(path, 40) }
	remove := func(path, _ string) error { return os.RemoveAll(path) }
	swap := func(path, name string) error {
		data, err := os.ReadFile(filepath.Join(other, name))
		return errors.Join(err, os.WriteFile(path, data, 0o600))
	}
	check := func(name, rule string, damages ...func(path, name string) error) {
		for _, damage := range damages {
			t.Run(name, func(t *testing.T) {
				dir := t.TempDir()
				mustIssue(t, dir, options, request)
				if err := damage(filepath.Join(dir, name), name); err != nil {
					t.Fatal(err)
				}
				before, _ := os.ReadFile(filepath.Join(dir, name))
				_, err := issue(dir, options, request)
				wantRule(t, err, rule)
				if after, _ := os.ReadFile(filepath.Join(dir, name)); !slices.Equal(before, after) {
					t.Error("the file was replaced")
				}
			})
		}
	}
	for _, name := range []string{"ca.key", "ca.crt", "etcd-ca.key", "front-proxy-ca.crt"} {
		check("secrets/cluster/"+name, "lost-authority", cut, remove, swap)
	}
	check("secrets/cluster/sa.key", "lost-authority", cut, remove)
	check("secrets/cluster/encryption.key", "lost-authority", cut, remove)
	check("secrets/cluster", "lost-authority", remove)
	check("secrets", "lost-authority", remove)
	check("pki/ca.crt", "authority-mismatch", cut, swap)
	check("secrets/nodes/a.pem", "damaged-secret", cut)
	check("secrets/tokens/worker.json", "damaged-secret", cut)
	check("secrets/version", "format-version", func(path, _ string) error { return os.WriteFile(path, []byte("4\n"), 0o600) })

	late := options
	late.Now = start.Add(3651 * day)
	_, err := secrets.Open(other, late)
	wantRule(t, err, "authority-expired")
}

type authority struct {
	*x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

func newAuthority(t *testing.T, name string, isCA bool, parent *authority) *authority {
	key, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	a := &authority{key: key, Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: start.Add(-day), NotAfter: start.Add(100 * day),
		IsCA: isCA, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	if parent == nil {
		parent = a
	}
	der, errCreate := x509.CreateCertificate(rand.Reader, a.Certificate, parent.Certificate, key.Public(), parent.key)
	keyDER, errKey := x509.MarshalPKCS8PrivateKey(key)
	a.Certificate, err = x509.ParseCertificate(der)
	if err := errors.Join(errCreate, errKey, err); err != nil {
		t.Fatal(err)
	}
	a.certPEM, a.keyPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	return a
}

// reissued returns a's certificate again, with the same key and some change.
func (a *authority) reissued(t *testing.T, change func(*x509.Certificate)) []byte {
	template := *a.Certificate
	change(&template)
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, a.key.Public(), a.key)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func own(certificate, key []byte) secrets.Options {
	o := options
	o.Own = map[secrets.Authority]secrets.OwnAuthority{secrets.CA: {Certificate: certificate,
		ReadKey: func() ([]byte, error) { return key, nil }}}
	return o
}

func TestOwnAuthorityIsRenewed(t *testing.T) {
	dir, root := t.TempDir(), newAuthority(t, "root", true, nil)
	mustIssue(t, dir, own(root.certPEM, root.keyPEM), request)
	renewed := root.reissued(t, func(c *x509.Certificate) { c.NotAfter = start.Add(1000 * day) })
	i := mustIssue(t, dir, own(renewed, nil), request)
	if until := i.node.Credentials["server"].Certificate.NotAfter; !until.Equal(start.Add(365 * day)) {
		t.Errorf("the certificate lasts until %s", until)
	}
	if public, err := secrets.PublicCA(dir); !slices.Equal(public, renewed) {
		t.Errorf("pki/ has another certificate: %v", err)
	}
}

func TestOwnAuthorityThatCannotServe(t *testing.T) {
	root := newAuthority(t, "root", true, nil)
	twice := own(root.certPEM, root.keyPEM)
	twice.Own[secrets.EtcdCA] = twice.Own[secrets.CA]
	for _, o := range []secrets.Options{
		twice,
		own(root.reissued(t, func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }), root.keyPEM),
		own(root.reissued(t, func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }),
			root.keyPEM),
	} {
		_, err := issue(t.TempDir(), o, request)
		wantRule(t, err, "bad-authority")
	}
}

func TestOwnIntermediate(t *testing.T) {
	root := newAuthority(t, "root", true, nil)
	intermediate, leaf := newAuthority(t, "intermediate", true, root), newAuthority(t, "leaf", false, root)
	dir, chain := t.TempDir(), slices.Concat(root.certPEM, intermediate.certPEM)
	i := mustIssue(t, dir, own(chain, intermediate.keyPEM), request)
	if got := i.Authorities[secrets.CA].CertificatePEM; got != string(intermediate.certPEM) {
		t.Errorf("the cluster trusts more or less than the intermediate:\n%s", got)
	}
	if c := i.node.Credentials["server"].Certificate; c.CheckSignatureFrom(intermediate.Certificate) != nil ||
		!c.NotAfter.Equal(intermediate.NotAfter) || len(i.Warnings) != 1 {
		t.Errorf("issued by %s until %s, with warnings %v", c.Issuer, c.NotAfter, i.Warnings)
	}
	if again := mustIssue(t, dir, own(chain, nil), request); again.Notices != nil {
		t.Errorf("without the key: %q", again.Notices)
	}
	_, err := secrets.Open(dir, own(root.certPEM, root.keyPEM))
	wantRule(t, err, "authority-mismatch")
	for _, o := range []secrets.Options{own(root.certPEM, intermediate.keyPEM),
		own(leaf.certPEM, leaf.keyPEM), own(chain, chain)} {
		_, err := secrets.Open(t.TempDir(), o)
		wantRule(t, err, "bad-authority")
	}
}
