package compose_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

const keyfileDir = "/etc/NetworkManager/system-connections/"

// parseINI returns the values by "section.key".
func parseINI(t *testing.T, text string) map[string]string {
	t.Helper()
	values, section := map[string]string{}, ""
	for _, line := range trimmedLines(text) {
		if key, value, ok := strings.Cut(line, "="); ok {
			if _, twice := values[section+"."+key]; twice {
				t.Errorf("%s is set twice in:\n%s", key, text)
			}
			values[section+"."+key] = value
		} else if line != "" {
			section = strings.Trim(line, "[]")
		}
	}
	return values
}

// keyfilesOf returns a node's keyfiles by their short names.
func keyfilesOf(t *testing.T, n *nodetest.Node) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for path, file := range n.Files {
		if name, ok := strings.CutPrefix(path, keyfileDir+"imgforge-"); ok {
			texts[strings.TrimSuffix(name, ".nmconnection")] = file.Text
			if file.Mode != 0o600 {
				t.Errorf("%s has the mode %o", path, file.Mode)
			}
		}
	}
	return texts
}

// keyfileCases give a node's settings, and for each keyfile its values. An
// empty value is an absent key, and @NAME the UUID of that keyfile.
var keyfileCases = map[string]struct {
	settings string
	want     map[string]string
}{
	"dhcp":        {`mac: "52:54:00:00:00:01"`, nil},
	"reservation": {`address: 192.0.2.2/24, dhcp: true`, nil},
	"reservation-dns": {`mac: 5254.00AB.0002, address: 192.0.2.3/24, dhcp: true, ` +
		`network: {gateway: 192.0.2.1, dns: [192.0.2.53]}`, map[string]string{
		"main": "ethernet.mac-address=52:54:00:ab:00:02 connection.multi-connect= " +
			"ipv4.method=auto ipv4.address1= ipv4.gateway= " +
			"ipv4.dns=192.0.2.53; ipv4.ignore-auto-dns=true ipv6.method=auto",
		"spare+cards": "ethernet.mac-address-blacklist=52:54:00:ab:00:02; " +
			"match.interface-name= ipv4.never-default=true ipv4.ignore-auto-dns=true"}},
	"any-card": {`network: {mtu: 1400}`, map[string]string{
		"main": "connection.interface-name= connection.multi-connect=3 " +
			"connection.autoconnect-priority=-1 ethernet.mtu=1400 ipv4.method=auto ipv4.never-default="}},
	"static": {`mac: 52-54-00-AB-00-03, address: 192.0.2.4/24, network: {interface: eth9, gateway: 192.0.2.1, ` +
		`dns: [192.0.2.53, 192.0.2.54], search: [a.example, b.example]}`, map[string]string{
		"main": "connection.type=ethernet connection.interface-name= ethernet.mac-address=52:54:00:ab:00:03 " +
			"ipv4.method=manual ipv4.may-fail=false ipv4.address1=192.0.2.4/24 ipv4.gateway=192.0.2.1 " +
			"ipv4.dns=192.0.2.53;192.0.2.54; ipv4.dns-search=a.example;b.example; ipv4.route-metric= ipv6.method=disabled",
		"spare+cards": "connection.type=ethernet connection.interface-name= " +
			"connection.multi-connect=3 connection.autoconnect-priority=-999 " +
			"ipv4.method=auto ipv4.route-metric=2000 ipv4.never-default=true " +
			"ipv4.ignore-auto-dns=true ipv6.never-default=true ipv6.ignore-auto-dns=true"}},
	"ipv6": {`address: "2001:DB8::5/64", network: {gateway: "fe80::1", dns: ["2001:db8::53"]}`, map[string]string{
		"main": "connection.multi-connect= ipv4.method=disabled ipv6.method=manual " +
			"ipv6.address1=2001:db8::5/64 ipv6.gateway=fe80::1 ipv6.dns=2001:db8::53;"}},
	"dual-stack": {`address: [192.0.2.6/24, "2001:db8::6/64"], network: {interface: eno1, ` +
		`gateway: ["2001:db8::1", 192.0.2.1], dns: ["2001:db8::53", 192.0.2.53],
	    routes: [{to: 198.51.100.0/24, via: 192.0.2.9, metric: 50}, {to: "2001:db8:1::/48", via: "2001:db8::9"},
	    {to: 203.0.113.0/24, metric: 7}]}`, map[string]string{
		"main": "connection.interface-name=eno1 ipv4.address1=192.0.2.6/24 ipv4.gateway=192.0.2.1 ipv4.dns=192.0.2.53; " +
			"ipv4.route1=198.51.100.0/24,192.0.2.9,50 ipv4.route2=203.0.113.0/24,0.0.0.0,7 " +
			"ipv6.address1=2001:db8::6/64 ipv6.gateway=2001:db8::1 ipv6.dns=2001:db8::53; " +
			"ipv6.route1=2001:db8:1::/48,2001:db8::9",
		"spare+cards": "ethernet.mac-address-blacklist= match.interface-name=!eno1;"}},
	"bond-dhcp": {`mac: "52:54:00:00:00:07", network: {bond: {members: ["52:54:00:00:00:07", eno2], ` +
		`options: {primary: eno2, updelay: 200}}}`, map[string]string{
		"main": "connection.type=bond connection.interface-name=bond0 " +
			"ethernet.mac-address= ethernet.cloned-mac-address=52:54:00:00:00:07 " +
			"bond.mode=active-backup bond.miimon=100 bond.primary=eno2 bond.updelay=200 ipv4.method=auto",
		"main+port1":  "connection.master=@main connection.slave-type=bond ethernet.mac-address=52:54:00:00:00:07 ipv4.method=",
		"main+port2":  "connection.master=@main connection.interface-name=eno2",
		"spare+cards": "ethernet.mac-address-blacklist=52:54:00:00:00:07; match.interface-name=!eno2;"}},
	"bond-arp": {`network: {bond: {members: [a], options: {arp_interval: 500, ` +
		`arp_ip_target: "192.0.2.1,192.0.2.2", arp_validate: all, arp_all_targets: any}}}`, map[string]string{
		"main": "bond.miimon= bond.arp_interval=500 " +
			"bond.arp_ip_target=192.0.2.1,192.0.2.2 bond.arp_validate=all bond.arp_all_targets=any",
		"main+port1":  "connection.interface-name=a",
		"spare+cards": "match.interface-name=!a; ipv4.never-default=true"}},
	"bond-vlans": {`address: 192.0.2.8/24, network: {gateway: 192.0.2.1, mtu: 9000, vlan: 10, ` +
		`bond: {name: up, mode: 802.3ad, members: [a], options: {lacp_rate: fast, xmit_hash_policy: layer3+4}},
	    interfaces: [{name: san, vlan: 20, mtu: 8000, address: 198.51.100.8/24, gateway: 198.51.100.1}]}`, map[string]string{
		"main": "connection.interface-name=up ethernet.mtu=9000 bond.mode=802.3ad " +
			"bond.lacp_rate=fast bond.xmit_hash_policy=layer3+4 ipv4.method=disabled ipv6.method=disabled",
		"main+port1": "connection.master=@main ethernet.mtu=9000",
		"main+vlan10": "connection.type=vlan connection.interface-name=vlan10 vlan.id=10 vlan.parent=@main " +
			"ethernet.mtu=9000 ipv4.address1=192.0.2.8/24 ipv4.gateway=192.0.2.1 ipv4.route-metric=",
		"san+vlan20": "vlan.id=20 vlan.parent=@main ethernet.mtu=8000 " +
			"ipv4.address1=198.51.100.8/24 ipv4.gateway=198.51.100.1 ipv4.route-metric=1000",
		"spare+cards": "match.interface-name=!a; ipv4.never-default=true ipv4.ignore-auto-dns= ipv4.dns-priority=200"}},
	"second-card": {`network: {interfaces: [{name: san, mac: "52:54:00:00:00:09"}, {name: bare, interface: eno3, dhcp: false}]}`,
		map[string]string{
			"main": "connection.autoconnect-priority=-1 ipv4.method=auto",
			"san": "connection.autoconnect-priority= ethernet.mac-address=52:54:00:00:00:09 " +
				"ipv4.method=auto ipv4.never-default=true ipv6.never-default=true",
			"bare": "connection.interface-name=eno3 ipv4.method=disabled ipv6.method=disabled"}},
	"uplink": {`address: 192.0.2.10/24, network: {interface: eno1, interfaces: [{name: wan, interface: eno2}]}`,
		map[string]string{
			"main":        "ipv4.gateway=",
			"wan":         "ipv4.method=auto ipv4.never-default= ipv4.route-metric=1000",
			"spare+cards": "match.interface-name=!eno1;!eno2; ipv4.never-default= ipv4.route-metric=2000 ipv4.ignore-auto-dns="}},
}

// checkKeyfileCases compares each case's values with those that read finds in its keyfiles.
func checkKeyfileCases(t *testing.T, read func(t *testing.T, keyfile string) map[string]string) {
	cluster := "nodes:\n"
	for name, c := range keyfileCases {
		cluster += "- {name: " + name + ", role: bastion, " + strings.ReplaceAll(c.settings, "\n\t", "") + "}\n"
	}
	nodes := render(t, cluster)
	for name, c := range keyfileCases {
		t.Run(name, func(t *testing.T) {
			texts := keyfilesOf(t, nodes[name])
			if got, want := slices.Sorted(maps.Keys(texts)), slices.Sorted(maps.Keys(c.want)); !slices.Equal(got, want) {
				t.Fatalf("keyfiles %q, want %q", got, want)
			}
			for file, settings := range c.want {
				got := read(t, texts[file])
				for _, setting := range strings.Fields(settings) {
					key, want, _ := strings.Cut(setting, "=")
					if other, ok := strings.CutPrefix(want, "@"); ok {
						want = parseINI(t, texts[other])["connection.uuid"]
					}
					if !strings.EqualFold(got[key], want) {
						t.Errorf("%s: %s is %q, want %q", file, key, got[key], want)
					}
				}
			}
		})
	}
}

func TestKeyfiles(t *testing.T) { checkKeyfileCases(t, parseINI) }

func TestNetworkLevelsMerge(t *testing.T) {
	nodes := render(t, `
network:
  dns: [192.0.2.53]
  mtu: 9000
  vlan: 10
  bond: {members: [a, b]}
  routes: [{to: 198.51.100.0/24}]
  interfaces: [{name: san, interface: c, mtu: 4000}]
nodes:
- name: b1
  role: bastion
  network:
    dns: [192.0.2.54]
    vlan: 0
    bond: {members: []}
    routes: [{to: 203.0.113.0/24}]
    interfaces: [{name: san, address: 192.0.2.7/24}]
`)
	texts := keyfilesOf(t, nodes["b1"])
	if len(texts) != 2 {
		t.Errorf("keyfiles: %v", texts)
	}
	wantLines(t, texts["main"], "type=ethernet", "mtu=9000", "dns=192.0.2.54;",
		"route1=198.51.100.0/24,0.0.0.0", "route2=203.0.113.0/24,0.0.0.0")
	wantLines(t, texts["san"], "interface-name=c", "mtu=4000", "address1=192.0.2.7/24")
}
