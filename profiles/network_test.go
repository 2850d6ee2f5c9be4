package profiles_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/projectfs"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/nodetest"
)

// networkFindings loads a cluster of one sound master and the given further lines.
func networkFindings(t *testing.T, cni, more string) diag.List {
	t.Helper()
	files, err := projectfs.Open(nodetest.Project(t, map[string]string{"cluster.yaml": `version: 1
kubernetes: {cni: ` + cni + `}
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
nodes:
- {name: m1, role: master, mac: "52:54:00:00:00:01", address: 192.0.2.11/24}
` + more + "\n"}))
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	_, findings := profiles.Load(files)
	return findings.Sorted()
}

func wantNetworkFinding(t *testing.T, findings diag.List, line int, want string) {
	t.Helper()
	if !slices.ContainsFunc(findings, func(f diag.Finding) bool {
		return f.File == "cluster.yaml" && f.Line == line && f.Column > 0 && f.Hint != "" && strings.Contains(f.String(), want)
	}) {
		t.Errorf("want %q on line %d with a hint, got:\n%v", want, line, findings)
	}
}

func TestNetworkProblems(t *testing.T) {
	const static = "address: 192.0.2.21/24\n  "
	bond := func(settings string) string { return "network:\n    bond: {members: [a, b], " + settings + "}" }
	// The node starts on line 6, and its settings on line 8.
	for _, c := range []struct {
		settings string
		line     int
		want     string
	}{
		{"address: 192.0.2.21", 8, "has no prefix length"},
		{"address: 192.0.2.021/24", 8, "is not an address"},
		{"address: 192.0.2.0/24", 8, "cannot have the address"},
		{"address: 192.0.2.255/24", 8, "cannot have the address"},
		{"address: 127.0.0.2/8", 8, "cannot have the address"},
		{"address: 192.0.2.11/24", 8, "already used at cluster.yaml:5"},
		{"address: 192.0.2.1/24", 6, "also the gateway's"},
		{"address: 10.244.3.4/24", 8, "overlaps podCIDR"},
		{"address: 10.100.3.4/24", 8, "overlaps serviceCIDR"},
		{"address: 198.51.100.4/24", 6, "warning: the gateway 192.0.2.1"},
		{"mac: 52-54-00-00-00-01", 8, "already used at cluster.yaml:5"},
		{"mac: 52:54:00:00:00", 8, "not a MAC address"},
		{"mac: 01:00:5e:00:00:01", 8, "no interface can have"},
		{"dhcp: false", 8, "neither an address nor DHCP"},
		{"network: {mtu: 100}", 8, "not a valid MTU"},
		{"network: {vlan: 4095}", 8, "not a valid VLAN ID"},
		{"network: {dns: [ns.example.com]}", 8, "not an IP address"},
		{`network: {search: ["a.example;b"]}`, 8, "not a valid search domain"},
		{`network: {interface: "eth0\nid=x"}`, 8, "not a valid interface name"},
		{"network: {routes: [{to: 198.51.100.1/24}]}", 8, "not a network"},
		{"network: {routes: [{via: 192.0.2.1}]}", 8, "`to` is missing"},
		{`network: {routes: [{to: 198.51.100.0/24, via: "2001:db8::1"}]}`, 8, "cannot be reached through"},
		{static + "network: {gateway: [192.0.2.1, 192.0.2.2]}", 9, "only one gateway"},
		{static + `network: {dns: ["2001:db8::53"]}`, 9, "warning: the name server 2001:db8::53 is left out"},
		{static + `network: {routes: [{to: "2001:db8::/32"}]}`, 9, "warning: the route to 2001:db8:: is left out"},
		{"address: [192.0.2.21/24, \"2001:db8::21/64\"]\n  network: {mtu: 1000}", 9, "IPv6 does not work"},
		{"network: {interfaces: [{name: main, vlan: 5}]}", 8, "name of the main interface"},
		{"network: {interfaces: [{name: san}]}", 8, "nothing says which device"},
		{`network: {interfaces: [{name: "../x", vlan: 5}]}`, 8, "not a valid connection name"},
		{"network: {interface: a, interfaces: [{name: san, interface: a}]}", 8, "two connections use the device a"},
		{"network: {vlan: 5, interfaces: [{name: san, vlan: 5}]}", 8, "both VLAN 5"},
		{"network: {interfaces: [{name: san, vlan: 5, mtu: 9000}]}", 8, "above that of the main"},
		{static + "network: {interfaces: [{name: san, vlan: 5, address: 192.0.2.22/24}]}", 9, "overlaps the network of main"},
		{"network: {bond: {mode: 802.3ad}}", 6, "has no members"},
		{"network: {bond: {members: [a, a]}}", 8, "two connections use the device a"},
		{bond("mode: lacp"), 9, "unknown bonding mode"},
		{bond("options: {mode: 4}"), 9, "bond.mode"},
		{bond("options: {mimon: 50}"), 9, "miimon"},
		{bond(`options: {miimon: "1\n[ipv4]"}`), 9, "not a valid value for miimon"},
		{bond("options: {lacp_rate: fast}"), 9, "does not work in the mode active-backup"},
		{bond("options: {arp_interval: 100}"), 9, "needs arp_ip_target"},
		{bond("options: {arp_interval: 100, arp_ip_target: 192.0.2.256}"), 9, "not a valid value for arp_ip_target"},
		{bond("options: {miimon: 0, updelay: 200}"), 9, "needs miimon"},
		{"podCIDR: 10.244.7.0/24", 6, "no effect"},
	} {
		t.Run(c.want, func(t *testing.T) {
			findings := networkFindings(t, "flannel", "- name: w1\n  role: worker\n  "+c.settings)
			wantNetworkFinding(t, findings, c.line, c.want)
			if warning := strings.HasPrefix(c.want, "warning"); findings.HasErrors() == warning {
				t.Errorf("wrong severity:\n%v", findings)
			}
		})
	}
}

func TestBridgeProblems(t *testing.T) {
	for settings, want := range map[string]string{
		"dhcp: true":               "which is on DHCP",
		"address: 198.51.100.4/24": "cannot route between",
		"address: 192.0.2.21/24, podCIDR: 10.244.11.0/25": "would share",
		"address: 192.0.2.21/24, podCIDR: 10.245.0.0/24":  "is not a part of",
		"address: 192.0.2.21/24, podCIDR: 10.244.0.0/31":  "has no room",
	} {
		wantNetworkFinding(t, networkFindings(t, "bridge", "- {name: w1, role: worker, "+settings+"}"), 6, want)
	}
	var many strings.Builder
	for i := range 256 {
		fmt.Fprintf(&many, "- {name: w%d, role: worker}\n", i)
	}
	wantNetworkFinding(t, networkFindings(t, "bridge", many.String()), 2, "at most 256 nodes")
}
