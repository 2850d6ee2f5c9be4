package certs_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/certs"
	"github.com/imgforge/imgforge/cluster/clustertest"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// answerLines returns what makes a line of a node's answer, for a certificate whose dates are in days from now.
func answerLines(t *testing.T) func(file string, from, until int) string {
	return func(file string, from, until int) string {
		public, private, _ := ed25519.GenerateKey(nil)
		c := &x509.Certificate{NotBefore: now.AddDate(0, 0, from), NotAfter: now.AddDate(0, 0, until),
			BasicConstraintsValid: true, IsCA: strings.HasSuffix(file, "ca.crt")}
		der, err := x509.CreateCertificate(rand.Reader, c, c, public, private)
		if err != nil {
			t.Fatal(err)
		}
		return file + " " + base64.StdEncoding.EncodeToString(der) + "\n"
	}
}

func TestACertificateThatRenewsItselfIsDueOnlyWhenOverdue(t *testing.T) {
	const master, kubelet = "/etc/kubernetes/pki/apiserver.crt", "/var/lib/kubelet/pki/kubelet-server-current.pem"
	line := answerLines(t)
	for name, test := range map[string]struct {
		answer string
		trust  bool
		hint   string
	}{
		"a master in time":        {"renews\n" + line(master, -99, 11), true, ""},
		"a master that is late":   {"renews\n" + line(master, -99, 9), true, "imgforge-renew"},
		"a master without timer":  {line(master, -99, 11), true, "certs renew"},
		"a window of the user's":  {"renews\n" + line(master, -99, 11), false, "certs renew"},
		"an authority":            {"renews\n" + line("/etc/kubernetes/pki/ca.crt", -99, 11), true, "--authorities"},
		"a kubelet in time":       {line(kubelet, -35, 5), true, ""},
		"a kubelet that has none": {line(kubelet, -37, 3), true, "imgforge-approve"},
	} {
		node := clustertest.Node(t, "m1", clustertest.Requests(func(string) string { return test.answer }))
		node.CertificateLifetime = 40 * 24 * time.Hour
		findings, err := certs.CheckLive(t.Context(), cluster.Login{}, []*cluster.Target{node}, now,
			certs.Window{Within: certs.UsualWindow, TrustRenewal: test.trust})
		if err != nil || (len(findings) == 0) != (test.hint == "") || !strings.Contains(findings.Error(), test.hint) {
			t.Errorf("%s: %v, %v", name, findings, err)
		}
	}
}

func TestLiveFindingsAreGroupedByNode(t *testing.T) {
	line := answerLines(t)
	node := func(name, answer string) *cluster.Target {
		return clustertest.Node(t, name, clustertest.Requests(func(string) string { return answer }))
	}
	const pki, kubelet = "/etc/kubernetes/pki/", "/var/lib/kubelet/pki/kubelet-client-current.pem"
	impostor := node("w5", line(kubelet, -1, 31))
	impostor.HostKey = node("other", "").HostKey
	findings, err := certs.CheckLive(t.Context(), cluster.Login{}, []*cluster.Target{
		node("m1", line(pki+"ca.crt", -1, 20)+line(pki+"apiserver.crt", -1, 10)+line("/etc/kubernetes/admin.conf", -1, 10)+
			line(kubelet, -1, 300)),
		clustertest.DeadNode(t, "m2"),
		node("w1", line(kubelet, -1, 31)),
		node("w2", line(kubelet, -9, -1)),
		node("w3", line(kubelet, 1, 300)),
		node("w4", kubelet+" \n"),
		impostor,
	}, now, certs.Window{Within: certs.UsualWindow})
	want := [][]string{
		{"m1: " + pki + "apiserver.crt expires on 2030-01-11", "in 10d; also due: admin.conf, ca.crt [expiring]",
			"renew --node m1", "renew --authorities"},
		{"m2: cannot read its certificates", "[node-unreachable]"},
		{"w2: " + kubelet + " expired on 2029-12-31", "the kubelet renews"},
		{"w3: " + kubelet + " is not valid before 2030-01-02", "[wrong-clock]"},
		{"w4: there is no certificate in " + kubelet},
		{"is not w5: its host key is"},
	}
	if err != nil || len(findings) != len(want) {
		t.Fatalf("%v\n%v", err, findings)
	}
	for i, parts := range want {
		for _, part := range parts {
			if !strings.Contains(findings[i].String(), part) || !strings.Contains(findings[i].Message, findings[i].Node+":") {
				t.Errorf("want %q in %s", part, findings[i])
			}
		}
	}
}
