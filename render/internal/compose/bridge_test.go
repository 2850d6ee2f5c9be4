package compose_test

import (
	"encoding/json"
	"strings"
	"testing"
)

const (
	conflistFile   = "/etc/cni/net.d/10-imgforge-bridge.conflist"
	masqueradeFile = "/etc/imgforge/masquerade.nft"
)

const bridgeCluster = `
kubernetes: {cni: bridge, podCIDR: [10.244.0.0/16, "fd00:244::/56"]}
network: {gateway: 192.0.2.1, dns: [192.0.2.1], mtu: 1400}
nodes:
- {name: m1, role: master, address: [192.0.2.11/24, "2001:db8::11/64"]}
- {name: w1, role: worker, address: [192.0.2.21/24, "2001:db8::21/64"]}
`

func TestBridge(t *testing.T) {
	n := render(t, bridgeCluster)["w1"]
	conflist := n.Text(t, conflistFile)
	if !json.Valid([]byte(conflist)) ||
		!strings.Contains(conflist, `[[{"subnet": "10.244.21.0/24"}], [{"subnet": "fd00:244:0:15::/64"}]]`) {
		t.Errorf("conflist:\n%s", conflist)
	}
	wantLines(t, conflist, `"mtu": 1400,`)
	wantLines(t, keyfilesOf(t, n)["main"], "route1=10.244.11.0/24,192.0.2.11", "route1=fd00:244:0:b::/64,2001:db8::11")
	wantLines(t, n.Text(t, "/etc/sysctl.d/90-imgforge.conf"), "net.ipv6.conf.all.forwarding = 1")
	wantUnits(t, n, "enabled", "imgforge-masquerade.service")
	wantLines(t, n.Text(t, masqueradeFile), "ip saddr 10.244.21.0/24 ip daddr != 10.244.0.0/16 fib daddr type unicast masquerade")
	wantAbsent(t, everyKind(t, "crio")["w1"], conflistFile, masqueradeFile)
}

func TestOneMoreNodeRenumbersNone(t *testing.T) {
	before := render(t, bridgeCluster)
	after := render(t, strings.Replace(bridgeCluster, "nodes:\n",
		"nodes:\n- {name: a1, role: worker, address: [192.0.2.5/24, \"2001:db8::5/64\"]}\n", 1))
	for _, name := range []string{"m1", "w1"} {
		if before[name].Text(t, conflistFile) != after[name].Text(t, conflistFile) {
			t.Errorf("%s was renumbered", name)
		}
		wantLines(t, keyfilesOf(t, after[name])["main"], "route1=10.244.5.0/24,192.0.2.5")
	}
}
