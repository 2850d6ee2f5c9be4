package apply

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
)

// leaf is a file's own certificate, and the text that stands for it in the file.
type leaf struct {
	*x509.Certificate
	text string
}

var leafText = regexp.MustCompile(`(?s)client-certificate-data: (\S+)|-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----`)

// leafIn returns the client certificate of a kubeconfig, or the first certificate of a PEM file.
func leafIn(file string) (leaf, bool) {
	match := leafText.FindStringSubmatch(file)
	if match == nil {
		return leaf{}, false
	}
	data := []byte(match[0])
	if match[1] != "" {
		data, _ = base64.StdEncoding.DecodeString(match[1]) // what is left of bad base64 fails below
	}
	block, _ := pem.Decode(data)
	if block == nil {
		return leaf{}, false
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	return leaf{certificate, match[0]}, err == nil
}

// netscapeComment is the extension with which renew.sh marks its certificates.
var netscapeComment = asn1.ObjectIdentifier{2, 16, 840, 1, 113730, 1, 13}

// isRenewed reports whether a file has a certificate that the master has renewed by itself.
func isRenewed(file nodestate.Item) bool {
	own, found := leafIn(file.Text)
	return found && slices.ContainsFunc(own.Extensions, func(e pkix.Extension) bool {
		return e.Id.Equal(netscapeComment) && strings.HasSuffix(string(e.Value), "imgforge-renew")
	})
}

var credentialData = regexp.MustCompile(`(?s)-data: \S+|-----BEGIN .*?-----END `)

// acceptRenewed keeps those of the node's certificates that are as good as the wanted ones. A renewal is never drift, even
// if its certificate has to be replaced.
func (p *Plan) acceptRenewed(now time.Time) {
	for path, wanted := range p.target.Wanted {
		has, exists := p.before[path]
		if !kube.Renewable(path) || !exists || has.Same(wanted) {
			continue
		}
		recorded, was := p.node.recorded[path]
		onlyRenewed := was && isRenewed(has) && has.Mode == recorded.Mode && has.Owner == recorded.Owner &&
			credentialData.ReplaceAllString(has.Text, "") == credentialData.ReplaceAllString(wanted.Text, "")
		if onlyRenewed {
			p.Drift = slices.DeleteFunc(p.Drift, func(d Drift) bool { return d.Name == path })
		}
		own, hasOne := leafIn(has.Text)
		stored, wantsOne := leafIn(wanted.Text)
		if !hasOne || !wantsOne || !p.canStandFor(own.Certificate, stored.Certificate, now) {
			continue
		}
		// The rest of the file may change all the same, as a kubeconfig does when an authority is rotated.
		p.after[path] = wanted.With(strings.Replace(wanted.Text, stored.text, own.text, 1))
		if onlyRenewed && has.Same(p.after[path]) { // the record need not change either
			recorded.Text = has.Text
			p.before[path], p.after[path] = recorded, recorded
		}
	}
}

// canStandFor reports whether a node's certificate differs from the stored one only in its dates, and those are in order.
// The store keeps a key until `certs renew` or a change of the project replaces it, so the node's may even be the older one.
func (p *Plan) canStandFor(own, stored *x509.Certificate, now time.Time) bool {
	const clockError = 48 * time.Hour
	lifetime, left := p.target.CertificateLifetime, own.NotAfter.Sub(now)
	isCurrent := !own.NotAfter.Before(stored.NotAfter) || left > profiles.RenewalOverdue(lifetime)
	if !isCurrent || left <= 0 || left > lifetime+clockError || now.Before(own.NotBefore) || claimsOf(own) != claimsOf(stored) {
		return false
	}
	// The first certificate of an authority's file is the one that signs.
	return slices.ContainsFunc([]string{"ca.crt", "etcd/ca.crt", "front-proxy-ca.crt"}, func(name string) bool {
		signer, found := leafIn(p.target.Wanted["/etc/kubernetes/pki/"+name].Text)
		return found && stored.CheckSignatureFrom(signer.Certificate) == nil && own.CheckSignatureFrom(signer.Certificate) == nil
	})
}

// claimsOf returns all that a certificate says of its holder, its key included.
func claimsOf(c *x509.Certificate) string {
	return fmt.Sprint(c.RawSubjectPublicKeyInfo, c.RawSubject, c.DNSNames, c.IPAddresses, c.EmailAddresses, c.URIs,
		c.KeyUsage, c.ExtKeyUsage, c.IsCA)
}
