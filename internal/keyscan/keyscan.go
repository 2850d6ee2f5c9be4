// Package keyscan recognises copies of a cluster's secrets in other files. It looks
// through PEM, DER, base64, data URLs, gzip, tar and zip. It catches mistakes:
// it cannot find a secret that someone hides on purpose.
package keyscan

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"maps"
	"slices"
)

// Cluster is what is known of a cluster's secrets. The values of its maps say
// what each secret is, in words for a message.
type Cluster struct {
	// Authorities are recognised by their keys, and by the administrators' and nodes' logins that they have signed.
	Authorities map[*x509.Certificate]string
	// Passwords are the secrets that have no public half, such as tokens.
	Passwords map[string]string
	// Keys returns the other keys, by their PublicKey. A large cluster has thousands,
	// so it is called only for a file that holds a private key.
	Keys func() map[string]string
}

// Find says which of the cluster's secrets a file holds, or returns "".
// The answer never quotes the secret.
func (c *Cluster) Find(data []byte) string {
	var m material
	var passwords []string
	visit := func(data []byte) {
		m.add(data)
		for password, what := range c.Passwords {
			// A Kubernetes Secret has it in base64, which for a token is too short to be decoded.
			encoded := base64.StdEncoding.AppendEncode(nil, []byte(password))
			if bytes.Contains(data, []byte(password)) || bytes.Contains(data, encoded) {
				passwords = append(passwords, what)
			}
		}
	}
	(&decoder{visit: visit}).walk(data, 0)
	if len(m.keys) > 0 {
		if key := c.findKey(m); key != "" {
			return key
		}
	}
	if len(passwords) > 0 {
		return slices.Min(passwords)
	}
	return ""
}

// ownGroups are the groups of the administrators' and the nodes' certificates. Such a certificate still logs in after the
// store has replaced it. A certificate of any other group may be a service's own.
var ownGroups = []string{"system:masters", "kubeadm:cluster-admins", "system:nodes"}

func isOwnLogin(certificate *x509.Certificate) bool {
	return slices.ContainsFunc(certificate.Subject.Organization,
		func(group string) bool { return slices.Contains(ownGroups, group) })
}

func (c *Cluster) findKey(m material) string {
	authorities := slices.SortedFunc(maps.Keys(c.Authorities),
		func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	for _, authority := range authorities {
		if slices.Contains(m.keys, PublicKey(authority.PublicKey)) {
			return "the key of " + c.Authorities[authority]
		}
	}
	for _, certificate := range m.parsedCertificates() {
		if !isOwnLogin(certificate) || !slices.Contains(m.keys, PublicKey(certificate.PublicKey)) {
			continue
		}
		for _, authority := range authorities {
			if certificate.CheckSignatureFrom(authority) == nil {
				return "the key with which " + certificate.Subject.CommonName + " logs in to the cluster"
			}
		}
	}
	known := c.Keys()
	for _, key := range m.keys {
		if known[key] != "" {
			return known[key]
		}
	}
	return ""
}
