package compose

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/profiles"
)

// secondaryMetric ranks further interfaces' routes behind the main one's.
// NetworkManager would rank by kind: cards at 100, bonds at 300, VLANs at 400.
const secondaryMetric = "1000"

// keyfile is a NetworkManager profile. Its values are addresses, numbers, and
// names that the project has checked, so none needs escaping.
type keyfile struct {
	id   string
	text []byte
}

// profileID is the UUID by which ports and VLANs refer to a profile, whose device may have no known name.
func profileID(name string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte("imgforge-"+name)).String()
}

func newKeyfile(name, kind, device string) *keyfile {
	k := &keyfile{id: "imgforge-" + name}
	k.section("connection")
	k.set("id", k.id)
	k.set("uuid", profileID(name))
	k.set("type", kind)
	k.set("interface-name", device)
	return k
}

func (k *keyfile) section(name string) {
	if k.text != nil {
		k.text = append(k.text, '\n')
	}
	k.text = append(k.text, "["+name+"]\n"...)
}

// set leaves an empty value out.
func (k *keyfile) set(key, value string) {
	if value != "" {
		k.text = append(k.text, key+"="+value+"\n"...)
	}
}

func (k *keyfile) ethernet(mac string, mtu int) {
	k.section("ethernet")
	k.set("mac-address", mac)
	if mtu != 0 {
		k.set("mtu", strconv.Itoa(mtu))
	}
}

func keyfiles(n *profiles.Node) (files []ignition.File) {
	main := n.Connections[0]
	if len(n.Connections) == 1 && isStock(main) {
		return nil
	}
	for _, c := range n.Connections {
		for _, k := range connectionProfiles(c, main) {
			files = append(files, k.file(c.Pos))
		}
	}
	// A main profile that fits any card leaves no card spare: NetworkManager adds DHCP only where no profile fits.
	if main.Bond != nil || main.Device != (profiles.Device{}) {
		files = append(files, spareProfile(n.Connections).file(main.Pos))
	}
	return files
}

// file returns the keyfile with the mode 0600, as NetworkManager ignores one that others can read.
func (k *keyfile) file(at diag.Pos) ignition.File {
	return file(distro.FCOS.NetworkFolder+"/"+k.id+".nmconnection", 0o600, string(k.text), at, "network")
}

// isStock reports whether c asks only for DHCP, which the OS runs on every card anyway.
func isStock(c profiles.Connection) bool {
	return c.DHCP && c.Bond == nil && c.VLAN == 0 && c.MTU == 0 && len(c.DNS)+len(c.Search)+len(c.Routes) == 0
}

// connectionProfiles returns the profiles that make up a connection: the card, or the bond and its ports, and any VLAN on top.
func connectionProfiles(c, main profiles.Connection) (all []*keyfile) {
	parent := profiles.MainConnection
	if !c.OnMain {
		parent, all = c.Name, deviceProfiles(c)
		if c.VLAN == 0 {
			addressing(all[0], c, main)
			return all
		}
		addressing(all[0], profiles.Connection{}, main)
	}
	name := "vlan" + strconv.Itoa(c.VLAN)
	k := newKeyfile(c.Name+"+"+name, "vlan", name)
	k.ethernet("", c.MTU)
	k.section("vlan")
	k.set("id", strconv.Itoa(c.VLAN))
	k.set("parent", profileID(parent))
	addressing(k, c, main)
	return append(all, k)
}

func deviceProfiles(c profiles.Connection) []*keyfile {
	if c.Bond == nil {
		k := newKeyfile(c.Name, "ethernet", c.Device.Name)
		if c.Device == (profiles.Device{}) {
			// This profile fits any card, so its lower priority leaves the cards of other connections to them.
			k.set("autoconnect-priority", "-1")
			if c.DHCP && c.VLAN == 0 { // on every card, as the OS would, not just the first
				k.set("multi-connect", "3")
			}
		}
		k.ethernet(c.Device.MAC, c.MTU)
		return []*keyfile{k}
	}
	bond := newKeyfile(c.Name, "bond", c.Bond.Name)
	bond.set("autoconnect-slaves", "1")
	bond.ethernet("", c.MTU)
	if c.DHCP { // else the lease would depend on which member came up first
		bond.set("cloned-mac-address", c.Device.MAC)
	}
	bond.section("bond")
	for _, option := range slices.Sorted(maps.Keys(c.Bond.Options)) {
		bond.set(option, c.Bond.Options[option])
	}
	all := []*keyfile{bond}
	for i, member := range c.Bond.Members {
		port := newKeyfile(fmt.Sprintf("%s+port%d", c.Name, i+1), "ethernet", member.Name)
		port.set("master", profileID(c.Name))
		port.set("slave-type", "bond")
		port.ethernet(member.MAC, c.MTU)
		all = append(all, port)
	}
	return all
}

func addressing(k *keyfile, c, main profiles.Connection) {
	for _, family := range []string{"ipv4", "ipv6"} {
		ours := func(a netip.Addr) bool { return a.Is4() == (family == "ipv4") }
		addresses := lists.Filter(c.Addresses, func(p netip.Prefix) bool { return ours(p.Addr()) })
		routes := lists.Filter(c.Routes, func(r profiles.Route) bool { return ours(r.To.Addr()) })
		k.section(family)
		switch {
		case c.DHCP:
			k.set("method", "auto")
			if c.Name != main.Name && main.DHCP { // the node's address follows the default route
				k.set("never-default", "true")
			}
		case addresses != nil:
			k.set("method", "manual")
			k.set("may-fail", "false")
		default:
			k.set("method", "disabled")
			continue
		}
		if c.Name != main.Name {
			k.set("route-metric", secondaryMetric)
		}
		for i, address := range addresses {
			k.set("address"+strconv.Itoa(i+1), address.String())
		}
		k.set("gateway", strings.Join(lists.Map(lists.Filter(c.Gateways, ours), netip.Addr.String), ""))
		k.set("dns", list(lists.Map(lists.Filter(c.DNS, ours), netip.Addr.String)))
		k.set("dns-search", list(c.Search))
		if c.DHCP && len(c.DNS) > 0 {
			k.set("ignore-auto-dns", "true")
		}
		for i, r := range routes {
			k.set("route"+strconv.Itoa(i+1), route(r))
		}
	}
}

func route(r profiles.Route) string {
	none := netip.IPv6Unspecified()
	if r.To.Addr().Is4() {
		none = netip.IPv4Unspecified()
	}
	text := r.To.String() + "," + cmp.Or(r.Via, none).String()
	if r.Metric != 0 {
		text += "," + strconv.Itoa(r.Metric)
	}
	return text
}

func list(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, ";") + ";"
}
