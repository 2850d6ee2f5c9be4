package profiles

import (
	"strconv"
	"strings"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
)

const day = 24 * time.Hour

// PKI is how keys, certificates and tokens are made.
type PKI struct {
	Algorithm                          string // as kubeadm spells it
	CertificateLifetime, TokenLifetime time.Duration
	// AutoRenew has masters renew their own certificates.
	AutoRenew bool
	// KubeletServing has the cluster's authority sign the kubelets' serving certificates.
	KubeletServing bool
	// Authorities are the user's own, by their names in the secret store.
	Authorities map[string]AuthorityFile
}

func (l *loader) pki(f PKIFile) PKI {
	p := PKI{
		Algorithm:           l.choice(f.Algorithm, "key algorithm", keyAlgorithms),
		CertificateLifetime: l.lifetime(f.CertificateLifetime, 365*day),
		TokenLifetime:       l.lifetime(f.TokenLifetime, 30*day),
		AutoRenew:           f.AutoRenew.Or(true),
		KubeletServing:      f.KubeletServing,
		Authorities:         map[string]AuthorityFile{},
	}
	for name, own := range map[string]AuthorityFile{"ca": f.CA, "front-proxy-ca": f.FrontProxyCA, "etcd-ca": f.EtcdCA} {
		if own != (AuthorityFile{}) && l.fileName(own.Certificate, own.Key.Pos, "certificate") &&
			l.fileName(own.Key, own.Certificate.Pos, "key") {
			p.Authorities[name] = own
		}
	}
	return p
}

// fileName reports whether t is set and is a file's name. It never quotes a bad value, which is likely to be a pasted key,
// either as PEM or in base64.
func (l *loader) fileName(t Text, at diag.Pos, key string) bool {
	if strings.Contains(t.Value, "\n") || strings.HasPrefix(t.Value, "-----") || strings.HasPrefix(t.Value, "LS0t") {
		l.errorf(t.Pos, "bad-value", "put it in a file that git ignores, and name that file",
			"`%s` takes a file's name, not its contents", key)
		return false
	}
	return l.required(t, at, key)
}

func (l *loader) lifetime(t Text, fallback time.Duration) time.Duration {
	if !t.IsSet() {
		return fallback
	}
	lifetime, _ := time.ParseDuration(t.Value)
	if count, inDays := strings.CutSuffix(t.Value, "d"); inDays {
		days, _ := strconv.ParseInt(count, 10, 16)
		lifetime = time.Duration(days) * day
	}
	if lifetime < time.Second || lifetime > 3650*day {
		l.errorf(t.Pos, "bad-value", "write days or hours, such as 30d or 12h, up to 3650d", "%.80q is not a lifetime", t.Value)
		return fallback
	}
	return lifetime
}
