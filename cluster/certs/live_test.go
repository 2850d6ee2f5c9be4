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

func TestLiveFindingsAreGroupedByNode(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	line := func(file string, from, until int) string {
		public, private, _ := ed25519.GenerateKey(nil)
		c := &x509.Certificate{NotBefore: now.AddDate(0, 0, from), NotAfter: now.AddDate(0, 0, until),
			BasicConstraintsValid: true, IsCA: strings.HasSuffix(file, "ca.crt")}
		der, err := x509.CreateCertificate(rand.Reader, c, c, public, private)
		if err != nil {
			t.Fatal(err)
		}
		return file + " " + base64.StdEncoding.EncodeToString(der) + "\n"
	}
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
	}, now, 30*24*time.Hour)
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
