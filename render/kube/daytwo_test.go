//go:build real

package kube_test

import (
	"maps"
	"os"
	"strings"
	"testing"
)

const renderedKubeadmConfig = "/etc/kubernetes/kubeadm.yaml"

func TestRealKubeadmLooksAfterARenderedMaster(t *testing.T) {
	for _, c := range []struct{ name, cluster, node, key string }{
		{"lone on DHCP", "version: 1\nkubernetes: {version: 1.34.3}", "master", "ECDSA P-256"},
		{"static", `
version: 1
pki: {algorithm: ECDSA-P384}
kubernetes:
  version: 1.34.3
  images: {etcd: "registry.example.com/db/etcd:v3.6.17", coredns: "registry.example.com/dns/coredns:v1.13.0"}
  endpoint: api.example.com
  kubeProxy: none
  apiServer: {extraArgs: {audit-log-maxage: 7, oidc-username-prefix: "$(a)"}, extraVolumes: [{name: site, hostPath: /etc/site}]}
  etcd: {extraArgs: {quota-backend-bytes: 4294967296}, extraVolumes: [{name: backup, hostPath: /var/backup}]}
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
nodes: [{name: m1, role: master, address: 192.0.2.11/24}]
`, "m1", "ECDSA P-384"},
	} {
		t.Run(c.name, func(t *testing.T) {
			node := renderNodes(t, c.cluster)[c.node]
			maps.Copy(node.Files, fedora().Files)
			m := newNetwork(t).boot(t, node, "192.0.2.11/24")
			m.kubeadm(t, renderedKubeadmConfig, "config validate")

			report := m.kubeadm(t, renderedKubeadmConfig, "certs check-expiration")
			if strings.Contains(report, "MISSING") || strings.Contains(report, "invalid") || strings.Count(report, " no") != 14 {
				t.Errorf("want 11 certificates and 3 authorities, none external:\n%s", report)
			}

			const serving = "/etc/kubernetes/pki/apiserver.crt"
			m.kubeadm(t, renderedKubeadmConfig, "certs renew all")
			if renewed := certificate(t, m.read(t, serving)); renewed.Equal(certificate(t, node.Text(t, serving))) ||
				keyType(renewed) != c.key {
				t.Errorf("want a new certificate with %s, got %s", c.key, keyType(renewed))
			}
			for _, d := range compare(describeTree(t, node.Tree(t)), describeTree(t, m.root)) {
				if !strings.Contains(d, "hours backdated") {
					t.Errorf("renewing changed %s", d)
				}
			}

			if c.node == "master" {
				return // kubeadm would write the address of the day into the pods
			}
			contains(t, m.kubeadm(t, renderedKubeadmConfig, "config images list"),
				"registry.example.com/db/etcd:v3.6.17", "registry.example.com/dns/coredns:v1.13.0")
			// An upgrade writes the pods in this way.
			must(t, os.RemoveAll(m.path(manifests)))
			for _, phase := range []string{"etcd local", "control-plane all"} {
				m.kubeadm(t, renderedKubeadmConfig, "init phase "+phase)
			}
			for _, name := range components {
				path := manifests + name + ".yaml"
				for _, d := range compare(parse(t, node.Text(t, path)), parse(t, m.read(t, path))) {
					t.Errorf("kubeadm would change %s", d)
				}
			}
		})
	}
}
