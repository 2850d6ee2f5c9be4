//go:build real && linux

package compose_test

import (
	"strings"
	"testing"
)

// spareLab runs NetworkManager on the node b1. Its eth0 is on the lab's switch, which has no DHCP server.
// Its eth1 is a spare card, whose network offers a lease, a default route and the name server 198.51.100.53.
func spareLab(t *testing.T, settings string) lab {
	root := render(t, "nodes: [{name: b1, role: bastion, "+settings+"}]")["b1"].Tree(t)
	l := newLab(t)
	l.machine("b1")
	l.ip("-n b1 link set dev eth0 address 52:54:00:00:00:01")
	l.ip("netns add provisioning")
	l.ip("-n provisioning link add name lan up type veth peer name eth1 netns b1")
	l.ip("-n provisioning address add 198.51.100.1/24 dev lan")
	l.start("provisioning", "dnsmasq", "--no-daemon", "--conf-file=/dev/null",
		"--port=0", "--leasefile-ro", "--no-ping", "--log-facility=-",
		"--dhcp-range=198.51.100.100,198.51.100.199", "--dhcp-option=option:dns-server,198.51.100.53")
	l.networkManager("b1", root)
	l.awaitState("eth1:connected")
	return l
}

func (l lab) awaitState(want string) {
	l.t.Helper()
	eventually(l.t, want, func() bool {
		return strings.Contains(l.nmcli("b1", "--get-values device,state device")+"\n", want+"\n")
	})
}

func TestRealSpareCard(t *testing.T) {
	const byMAC = `mac: "52:54:00:00:00:01", address: 192.0.2.11/24, network: {`
	const byName = "address: 192.0.2.11/24, network: {interface: eth0, "
	const gatewayAndDNS = "gateway: 192.0.2.1, dns: [192.0.2.53]}"
	for name, c := range map[string]struct{ settings, gateway, nameServer string }{
		"beside a card with a MAC address": {byMAC + gatewayAndDNS, "192.0.2.1", "192.0.2.53"},
		"beside a card with a name":        {byName + gatewayAndDNS, "192.0.2.1", "192.0.2.53"},
		"as the node's only way out":       {byMAC + "}", "198.51.100.1", "198.51.100.53"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := spareLab(t, c.settings)
			l.awaitState("eth0:connected")
			if routes := trimmedLines(l.ip("-n b1 route show default")); len(routes) != 1 ||
				!strings.Contains(routes[0], "via "+c.gateway+" ") {
				t.Errorf("the default routes are %q, want only one through %s", routes, c.gateway)
			}
			if servers := strings.TrimSpace(l.nmcli("b1", "--get-values ip4.dns device show")); servers != c.nameServer {
				t.Errorf("the name servers are %q, want only %s", servers, c.nameServer)
			}
			if route := l.ip("-n b1 route get 198.51.100.7"); !strings.Contains(route, "dev eth1 src 198.51.100.1") {
				t.Errorf("the spare card's own network is reached by %s", route)
			}
		})
	}
}

// A main card whose DHCP server is away must keep asking under its own profile, which takes the default route.
func TestRealDeclaredCardIsNeverSpare(t *testing.T) {
	for name, settings := range map[string]string{
		"by MAC address": `mac: "52:54:00:00:00:01", network: {mtu: 1400}`,
		"by name":        "network: {interface: eth0, mtu: 1400}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := spareLab(t, settings)
			available := l.nmcli("b1", "--get-values connections.available-connections device show eth0")
			if !strings.Contains(available, "imgforge-main") || strings.Contains(available, "spare") {
				t.Errorf("the main card may take the profiles %s", available)
			}
		})
	}
}
