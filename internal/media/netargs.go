package media

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/project"
)

// vlanParent names a card that is known only by its MAC address, as vlan= takes none.
const vlanParent = "imgforge0"

// networkArguments brings the node's main connection up in the initramfs, in
// dracut's syntax. The real root has the node's keyfiles instead.
func networkArguments(n *project.Node) []string {
	c := n.Connections[0]
	device, arguments := deviceArguments(c)
	if c.DHCP && c.Bond == nil && c.VLAN == 0 && c.MTU == 0 && c.Device.Name == "" {
		// Else a second card without DHCP holds the boot up.
		arguments = append(arguments, "BOOTIF=01-"+device)
	} else if c.DHCP {
		arguments = append(arguments, "ip="+device+":dhcp,dhcp6"+mtu(c))
	}
	for _, address := range c.Addresses {
		var gateway netip.Addr
		if i := slices.IndexFunc(c.Gateways, func(g netip.Addr) bool { return g.Is4() == address.Addr().Is4() }); i >= 0 {
			gateway = c.Gateways[i]
		}
		arguments = append(arguments, fmt.Sprintf("ip=%s::%s:%s::%s:none%s", bracketed(address.Addr()), bracketed(gateway), netmask(address), device, mtu(c)))
	}
	for _, r := range c.Routes {
		to := r.To.String()
		if r.To.Addr().Is6() {
			to = "[" + to + "]"
		}
		arguments = append(arguments, "rd.route="+to+":"+bracketed(r.Via)+":"+device)
	}
	for _, server := range c.DNS {
		arguments = append(arguments, "nameserver="+bracketed(server))
	}
	return arguments
}

// deviceArguments returns the device that takes the addresses, and the arguments that make it.
func deviceArguments(c project.Connection) (device string, arguments []string) {
	device = cmp.Or(deviceName(c.Device), "${netX/mac:hexhyp}")
	switch {
	case c.Bond != nil:
		device, arguments = c.Bond.Name, []string{bondArgument(c)}
	case c.VLAN != 0 && c.Device.Name == "":
		device, arguments = vlanParent, []string{"ifname=" + vlanParent + ":" + cmp.Or(c.Device.MAC, "${netX/mac}")}
	}
	if c.VLAN == 0 {
		return device, arguments
	}
	vlan := "vlan" + strconv.Itoa(c.VLAN)
	return vlan, append(arguments, "vlan="+vlan+":"+device, "ip="+device+":off"+mtu(c))
}

func bondArgument(c project.Connection) string {
	var members, options []string
	for _, m := range c.Bond.Members {
		members = append(members, deviceName(m))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Bond.Options)) {
		// Colons and commas divide the argument, so such an option waits for the real root.
		if value := c.Bond.Options[name]; !strings.ContainsAny(value, ":,") && plainWord.MatchString(value) {
			options = append(options, name+"="+value)
		}
	}
	return "bond=" + c.Bond.Name + ":" + strings.Join(members, ",") + ":" + strings.Join(options, ",") + mtu(c)
}

func deviceName(d project.Device) string { return cmp.Or(strings.ReplaceAll(d.MAC, ":", "-"), d.Name) }

func mtu(c project.Connection) string {
	if c.MTU == 0 {
		return ""
	}
	return ":" + strconv.Itoa(c.MTU)
}

func netmask(p netip.Prefix) string {
	if p.Addr().Is6() {
		return strconv.Itoa(p.Bits())
	}
	return net.IP(net.CIDRMask(p.Bits(), 32)).String()
}

func bracketed(a netip.Addr) string {
	switch {
	case !a.IsValid():
		return ""
	case a.Is6():
		return "[" + a.String() + "]"
	}
	return a.String()
}
