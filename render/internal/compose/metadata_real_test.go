//go:build real && linux

package compose_test

import (
	"strings"
	"testing"
)

// The service is at stand-in addresses, which share the rules of the well-known ones. Nothing is sent to those.
func TestRealMetadataService(t *testing.T) {
	const cluster = `
kubernetes:
  cni: bridge
  podCIDR: [10.244.0.0/16, "fd00:244::/56"]
  metadataService: {SETTINGS}
nodes:
- {name: m1, role: master, address: [192.0.2.11/24, "2001:db8::11/64"]}
`
	closed := render(t, strings.Replace(cluster, "SETTINGS", `addresses: [192.0.2.254, "2001:db8::254"]`, 1))["m1"]
	allowed := render(t, strings.Replace(cluster, "SETTINGS", "allowPods: true", 1))["m1"]
	l := newLab(t)
	l.machine("m1", "192.0.2.11/24", "2001:db8::11/64")
	l.machine("cloud", "192.0.2.1/24", "2001:db8::1/64", "192.0.2.254/24", "2001:db8::254/64")
	l.serve("cloud")
	l.addPod("m1", closed.Text(t, conflistFile))
	load := func(machine, rules string) { run(t, rules, l.in(machine, "nft", "--file", "-")...) }
	load("m1", closed.Text(t, masqueradeFile))
	// The cloud answers on the ports of HTTP and DNS.
	load("cloud", `table inet ports {
		chain prerouting { type nat hook prerouting priority dstnat; tcp dport { 53, 80 } dnat to :6443; }
	}`)
	// These are like the rules of flannel, and of kube-proxy for a Service.
	for _, command := range []string{
		"iptables --append FORWARD --jump ACCEPT", "ip6tables --append FORWARD --jump ACCEPT",
		"iptables --table nat --append PREROUTING --destination 198.51.100.1 --jump DNAT --to-destination 192.0.2.254",
	} {
		run(t, "", l.in("m1", strings.Fields(command)...)...)
	}
	reaches := func(machine, server string) bool {
		_, ok := try(t,
			l.in(machine, "curl", "--silent", "--insecure", "--noproxy", "*", "--max-time", "10", "https://"+server+"/")...)
		return ok
	}
	wantOpen := func(machine string, servers ...string) {
		t.Helper()
		for _, server := range servers {
			eventually(t, machine+" to reach "+server, func() bool { return reaches(machine, server) })
		}
	}
	service := []string{"192.0.2.254:80", "[2001:db8::254]:80", "192.0.2.254:6443", "198.51.100.1:80"}
	wantOpen("pod-m1", service...)

	for range 2 { // at each start of the kubelet
		load("m1", closed.Text(t, metadataFile))
	}
	for _, server := range service {
		if reaches("pod-m1", server) {
			t.Errorf("the pod reaches %s", server)
		}
	}
	wantOpen("pod-m1", "192.0.2.254:53", "[2001:db8::254]:53", "192.0.2.1:80", "[2001:db8::1]:80")
	wantOpen("m1", "192.0.2.254:80", "[2001:db8::254]:80")

	load("m1", allowed.Text(t, metadataFile))
	wantOpen("pod-m1", service...)
}
