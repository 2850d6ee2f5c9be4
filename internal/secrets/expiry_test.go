package secrets_test

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/secrets"
)

func TestRenewedAuthorityKeepsTrust(t *testing.T) {
	dir, late := t.TempDir(), options
	first := mustIssue(t, dir, options, request)
	late.Now = start.Add(3651 * day)
	_, err := secrets.Open(dir, late)
	wantRule(t, err, "authority-expired")
	if expired := must(secrets.Inspect(dir, nil, late.Now)).Expiries; len(expired) != 5 ||
		!expired[0].Expires.Equal(start.Add(3650*day)) {
		t.Errorf("the expired store lists %v", expired)
	}

	for _, now := range []int{100, 3751} {
		late.Now = start.Add(day * time.Duration(now))
		late.RenewAuthoritiesBefore = late.Now.Add(4000 * day)
		renewed := mustIssue(t, dir, late, request)
		ca := renewed.Authorities[secrets.CA]
		if public := must(secrets.PublicCA(dir)); ca.KeyPEM != first.Authorities[secrets.CA].KeyPEM ||
			string(public) != ca.CertificatePEM || !ca.Certificate.NotAfter.Equal(late.Now.Add(3650*day)) {
			t.Fatalf("the authority lasts until %s, has another key, or is not in pki/", ca.Certificate.NotAfter)
		}
		verify := x509.VerifyOptions{Roots: x509.NewCertPool(), CurrentTime: late.Now}
		verify.Roots.AddCert(ca.Certificate)
		leaf := renewed.node.Credentials[request.Name].Certificate
		if _, err := leaf.Verify(verify); err != nil ||
			leaf.Equal(first.node.Credentials[request.Name].Certificate) != (now == 100) {
			t.Errorf("on day %d the certificate fails, or was not kept: %v", now, err)
		}
	}
}

func TestRenewTakesOnlyWhatIsDue(t *testing.T) {
	dir, later := t.TempDir(), options
	first := mustIssue(t, dir, options, request)
	later.Now = start.Add(10 * day)
	for want, days := range []time.Duration{29, 31, 366} {
		s := must(secrets.Open(dir, later))
		before := start.Add(days * day)
		must(0, s.RenewNode("a", []secrets.Request{request}, before))
		must(0, s.RenewNode("never-rendered", []secrets.Request{request}, before))
		must(0, s.RenewToken("worker", before))
		if len(s.Issued) != want {
			t.Errorf("before %s: %v", before, s.Issued)
		}
		must(0, s.Commit())
	}
	got := mustIssue(t, dir, later, request)
	renewed := got.node.Credentials[request.Name]
	if !renewed.Certificate.NotAfter.Equal(start.Add(375*day)) || renewed.KeyPEM == first.node.Credentials[request.Name].KeyPEM ||
		got.token.Secret == first.token.Secret || got.node.HostKey != first.node.HostKey || got.Issued != nil {
		t.Errorf("the certificate lasts until %s; the next use issued %v", renewed.Certificate.NotAfter, got.Issued)
	}
}
