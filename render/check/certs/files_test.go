package certs_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/check/certs"
	"github.com/imgforge/imgforge/render/check/kubernetes/kubetest"
	"github.com/imgforge/imgforge/render/nodetest"
)

func TestFiles(t *testing.T) {
	ca := authority("Site")
	good, other, old := ca.issue("web"), ca.issue("other"), authority("Old", valid(-9*day, -day))
	caFile := file("/etc/web/ca.crt", 0o644, ca.crt)
	middle := ca.issue("Middle", asAuthority)
	lines := strings.SplitAfter(good.crt, "\n")
	run(t, []testCase{
		{Name: "valid", Files: good.at("/etc/web/tls", caFile)},
		{Name: "expired", Role: kubetest.Stock, Files: ca.issue("web", valid(-9*day, -day)).at("/etc/web/tls"),
			Want: list("error certificate-expired | BEGIN CERT | /etc/web/tls.crt expired on")},
		{Name: "not yet valid", Files: ca.issue("web", valid(day, 99*day)).at("/etc/web/tls"),
			Want: list("error certificate-expired | BEGIN CERT | not valid before")},
		{Name: "about to expire", Files: ca.issue("web", valid(-day, 9*day)).at("/etc/web/tls"),
			Want: list("warning certificate-expiring | BEGIN CERT | /etc/web/tls.crt")},
		{Name: "an old authority in a bundle", Files: list(file("/etc/web/bundle.pem", 0o644, ca.crt+old.crt)),
			Want: list(`warning certificate-expired | BEGIN CERT | "Old"`)},
		{Name: "trustedCAs", Role: "worker", Cluster: "trustedCAs: [old.pem]",
			Project: map[string]string{"old.pem": old.crt}, Want: list("error certificate-expired | trustedCAs | old.pem")},
		{Name: "another's key", Files: pair{crt: good.crt, key: other.key}.at("/etc/web/tls"),
			Want: list("error key-mismatch | tls.key | /etc/web/tls.crt")},
		{Name: "another's key in one file", Files: list(file("/etc/web/both.pem", 0o600, good.crt+other.key)),
			Want: list("error key-mismatch | both.pem | both.pem")},
		{Name: "the chain's order", Files: pair{crt: ca.crt + good.crt, key: good.key}.at("/etc/web/tls"),
			Want: list("error key-mismatch | tls.key | first")},
		{Name: "a certificate as the key", Files: pair{crt: good.crt, key: good.crt}.at("/etc/web/tls"),
			Want: list("error certificate-unreadable | tls.key | a certificate and no key")},
		{Name: "a placeholder as the key", Files: pair{crt: good.crt, key: "CHANGE ME"}.at("/etc/web/tls"),
			Want: list("error certificate-unreadable | tls.key | no certificate or key")},
		{Name: "keys of other kinds", Files: list(file("/etc/wireguard/wg.key", 0o644, "AAAA"),
			file("/etc/web/public.key", 0o644, encode("PUBLIC KEY", good.certificate.RawSubjectPublicKeyInfo)))},
		{Name: "a line is lost", Files: list(file("/etc/web/a.crt", 0o644, strings.Join(append(lines[:2:2], lines[3:]...), ""))),
			Want: list("error certificate-unreadable | BEGIN CERT | damaged")},
		{Name: "a script that names the marks",
			Files: list(file("/usr/local/bin/split", 0o755,
				"#!/bin/sh\nsed -n '/-----BEGIN PRIVATE KEY-----/,/-----END PRIVATE KEY-----/p'"))},
		{Name: "no anchor", Files: list(file("/etc/pki/ca-trust/source/anchors/a.pem", 0o644, "<html>")),
			Want: list("error certificate-unreadable | a.pem | no certificate")},
		{Name: "a readable key", Files: list(file("/etc/web/a.key", 0o644, good.key)),
			Want: list("error key-readable | mode: | /etc/web/a.key")},
		{Name: "a key within settings",
			Files: list(file("/etc/web/a.yaml", 0o644, "key: |\n  "+strings.ReplaceAll(good.key, "\n", "\n  "))),
			Want:  list("error key-readable | mode: | a.yaml")},
		{Name: "a key at home", Role: kubetest.Stock, Files: list(file("/home/core/a.key", 0o644, good.key)),
			Want: list("warning key-readable | mode: | /home/core/a.key")},
		{Name: "a key for a group", Files: list(file("/etc/web/a.key", 0o640, good.key))},
		{Name: "a key in a closed folder", Files: list(file("/etc/web/a.key", 0o644, good.key)),
			More: "  directories: [{path: /etc/web, mode: 0750}]"},
		{Name: "imgforge's key made readable", Files: list("    - {path: /etc/kubernetes/pki/ca.key, mode: 0644}\n"),
			Want: list("error key-readable | mode: | ca.key")},
		{Name: "an authority made again", Files: authority("Site").issue("web").at("/etc/web/tls", caFile),
			Want: list("error certificate-signer | tls.crt | /etc/web/ca.crt")},
		{Name: "another authority", Files: authority("Other").issue("web").at("/etc/web/tls", caFile),
			Want: list("warning certificate-signer | tls.crt | Other")},
		{Name: "through an intermediate",
			Files: list(caFile, file("/etc/web/chain.crt", 0o644, middle.issue("web").crt+middle.crt))},
		{Name: "a registry's folder", Files: list(file("/etc/containers/certs.d/r.example/client.cert", 0o644, good.crt),
			file("/etc/containers/certs.d/r.example/ca.pem", 0o644, ca.crt)), Want: list(
			"error certificate-missing | client.cert | client.key", "warning no-effect | ca.pem | .crt")},
	})
}

func TestTheClockIsInjected(t *testing.T) {
	dir := nodetest.Project(t,
		map[string]string{"cluster.yaml": "version: 1\ntrustedCAs: [a.pem]\n", "a.pem": authority("A", valid(-day, 100*day)).crt})
	for later, want := range map[time.Duration]string{-2 * day: "certificate-expired",
		0: "", 80 * day: "certificate-expiring", 101 * day: "certificate-expired"} {
		w := must(render.Open(dir, t.TempDir(), time.Now().Add(later)))
		findings, _, err := w.Check(t.Context(), render.CheckOptions{Rules: certs.Rules})
		w.Close()
		var got string
		for _, f := range findings {
			got += f.Rule
		}
		if err != nil || got != want {
			t.Errorf("after %s: got %q, want %q (%v)", later, got, want, err)
		}
	}
}

func TestKubeconfigs(t *testing.T) {
	ca, foreign := authority("Site"), authority("Other")
	client := ca.issue("client", only(x509.ExtKeyUsageClientAuth))
	const name, far, own = "/etc/probe/config", "https://far.example", "https://" + kubetest.Master + ":6443"
	config := func(text string) []string { return list(file(name, 0o600, text)) }
	signedBy := func(server string, trusted, p pair) []string {
		return config(embedded(server, trusted.crt, p.crt, p.key))
	}
	ours := map[string]string{"ca.crt": ca.crt, "ca.key": ca.key}
	const ourCA = "pki: {ca: {certificate: ca.crt, key: ca.key}}"
	run(t, []testCase{
		{Name: "valid", Files: signedBy(far, ca, client)},
		{Name: "expired", Files: signedBy(far, ca, ca.issue("client", valid(-2*day, -day))),
			Want: list("error certificate-expired | client-certificate-data | " + name)},
		{Name: "another's key", Files: signedBy(far, ca, pair{crt: client.crt, key: ca.key}),
			Want: list("error key-mismatch | client-key-data | " + name)},
		{Name: "no key", Files: signedBy(far, ca, pair{crt: client.crt, key: client.crt}),
			Want: list("error certificate-unreadable | client-key-data | no key")},
		{Name: "readable", Files: list(file(name, 0o644, embedded(far, ca.crt, client.crt, client.key))),
			Want: list("error key-readable | mode: | " + name)},
		{Name: "not base64", Files: config(kubeconfig(far, "certificate-authority-data: <CA>", "token: a")),
			Want: list("error kubeconfig | <CA> | base64")},
		{Name: "no such user", Files: config(strings.Replace(kubeconfig(far, "", "token: a"), "user: u", "user: v", 1)),
			Want: list("error kubeconfig | user: v | no user v")},
		{Name: "paths",
			Files: append(config(kubeconfig(far, "certificate-authority: ca.crt",
				"client-certificate: /etc/probe/a.crt\n      client-key: a.key")), client.at("/etc/probe/a")...),
			Want: list("error certificate-missing | certificate-authority | /etc/probe/ca.crt")},
		{Name: "another cluster's signer", Files: signedBy(far, foreign, client),
			Want: list("warning certificate-signer | client-certificate-data | far.example")},
		{Name: "not this cluster's", Files: signedBy(own, foreign, foreign.issue("client")),
			More: args("--kubeconfig=" + name), Want: list(
				"error certificate-signer | client-certificate-data | refuses its user",
				"error certificate-signer | certificate-authority-data | refuses the API server")},
		{Name: "not this cluster's, on a worker", Role: "worker",
			Files: signedBy(own, foreign, foreign.issue("client")), More: args("--kubeconfig=" + name), Want: list(
				"error certificate-signer | client-certificate-data | refuses its user",
				"error certificate-signer | certificate-authority-data | refuses the API server")},
		{Name: "signed by the user's own authority", Cluster: ourCA, Project: ours,
			Files: signedBy(own, ca, client), More: args("--kubeconfig=" + name)},
		{Name: "signed by the user's own authority, on a worker", Role: "worker", Cluster: ourCA,
			Project: ours, Files: signedBy(own, ca, client), More: args("--kubeconfig=" + name)},
		{Name: "a name that the server lacks",
			Files: config(kubeconfig(own,
				"certificate-authority: /etc/kubernetes/pki/ca.crt\n      tls-server-name: api.example", "token: a")),
			Want: list("error certificate-name | tls-server-name | certSANs")},
	})
}
