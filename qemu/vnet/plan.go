package vnet

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// plan says who has which address.
type plan struct {
	interfaces []Interface
	subnets    []*subnet
	// guests maps addresses to their guests' names; a shared one has none.
	guests map[netip.Addr]string
	// ours are the addresses at which the network itself answers.
	ours map[netip.Addr]bool
}

type subnet struct {
	prefix netip.Prefix
	vlan   uint16
	router netip.Addr // our address for it; invalid if the guests leave no room
}

func newPlan(config Config) (*plan, error) {
	p := &plan{guests: map[netip.Addr]string{}, ours: map[netip.Addr]bool{}}
	for _, addr := range config.Shared {
		p.guests[addr] = ""
	}
	for _, in := range config.Interfaces {
		if err := p.add(in); err != nil {
			return nil, fmt.Errorf("the virtual network cannot take %s: %w", in.Guest, err)
		}
	}
	for _, in := range p.interfaces {
		for _, addr := range slices.Concat(in.Gateways, in.DNS) {
			if !p.isGuest(addr) {
				p.ours[addr] = true
			}
		}
		for _, gateway := range in.Gateways {
			if s := p.subnetOf(gateway); s != nil && !s.router.IsValid() && p.ours[gateway] {
				s.router = gateway
			}
		}
	}
	for _, s := range p.subnets {
		if !s.router.IsValid() {
			s.router = cmp.Or(p.claim(s), p.outerGateway(s))
		}
	}
	return p, nil
}

// outerGateway returns the gateway of a guest whose subnet has no room for one, such as a /32.
func (p *plan) outerGateway(s *subnet) netip.Addr {
	for _, in := range p.interfaces {
		inside := slices.ContainsFunc(in.Addresses, func(a netip.Prefix) bool { return a.Masked() == s.prefix })
		for _, gateway := range in.Gateways {
			if inside && p.ours[gateway] && gateway.Is4() == s.prefix.Addr().Is4() {
				return gateway
			}
		}
	}
	return netip.Addr{}
}

func (p *plan) add(in Interface) error {
	if in.VLAN < 0 || in.VLAN > 4094 {
		return fmt.Errorf("%d is not a VLAN ID", in.VLAN)
	}
	in.MACs = slices.Clone(in.MACs)
	for i, text := range in.MACs {
		parsed, err := net.ParseMAC(text)
		if err != nil || len(parsed) != len(mac{}) {
			return fmt.Errorf("%q is not a MAC address", text)
		}
		in.MACs[i] = parsed.String()
		for _, other := range p.interfaces {
			if other.Guest != in.Guest && slices.Contains(other.MACs, in.MACs[i]) {
				return fmt.Errorf("%s has the MAC address %s too", other.Guest, text)
			}
		}
	}
	for _, address := range in.Addresses {
		if in.DHCP && address.Addr().Is6() {
			return fmt.Errorf("handing out %s by DHCPv6 or router advertisement: %w; make the address static",
				address.Addr(), errors.ErrUnsupported)
		}
		if other := p.guests[address.Addr()]; other != "" && other != in.Guest {
			return fmt.Errorf("%s has the address %s too", other, address.Addr())
		}
		p.guests[address.Addr()] = in.Guest
		s := subnet{prefix: address.Masked(), vlan: uint16(in.VLAN)}
		if !slices.ContainsFunc(p.subnets, func(known *subnet) bool { return *known == s }) {
			p.subnets = append(p.subnets, &s)
		}
	}
	p.interfaces = append(p.interfaces, in)
	return nil
}

func (p *plan) isGuest(addr netip.Addr) bool {
	_, ok := p.guests[addr]
	return ok
}

// subnetOf returns the narrowest subnet that holds addr, or nil.
func (p *plan) subnetOf(addr netip.Addr) (found *subnet) {
	for _, s := range p.subnets {
		if s.prefix.Contains(addr) && (found == nil || s.prefix.Bits() > found.prefix.Bits()) {
			found = s
		}
	}
	return found
}

// free returns the subnet's highest unused address, because sites number their machines from the bottom. The address
// is invalid if the subnet is full.
func (p *plan) free(s *subnet) netip.Addr {
	for addr := lastAddress(s.prefix).Prev(); s.prefix.Contains(addr.Prev()); addr = addr.Prev() {
		if !p.isGuest(addr) && !p.ours[addr] {
			return addr
		}
	}
	return netip.Addr{}
}

// claim makes a free address ours.
func (p *plan) claim(s *subnet) netip.Addr {
	addr := p.free(s)
	if addr.IsValid() {
		p.ours[addr] = true
	}
	return addr
}

// pool returns an IPv4 subnet on the VLAN that has room. If need be it makes
// one in the range set aside for benchmarks, and returns nil if that is full.
func (p *plan) pool(vlan uint16) *subnet {
	for _, s := range p.subnets {
		if s.vlan == vlan && s.router.Is4() && p.free(s).IsValid() {
			return s
		}
	}
	for i := range 512 {
		first := netip.AddrFrom4([4]byte{198, 18 + byte(i>>8), byte(i), 0})
		s := &subnet{prefix: netip.PrefixFrom(first, 24), vlan: vlan, router: first.Next()}
		if !slices.ContainsFunc(p.subnets, func(known *subnet) bool { return known.prefix.Overlaps(s.prefix) }) {
			p.subnets, p.ours[s.router] = append(p.subnets, s), true
			return s
		}
	}
	return nil
}

// interfaceOf returns the configured interface of the card that sent a frame.
func (p *plan) interfaceOf(from sender) (found Interface) {
	for _, in := range slices.Backward(p.interfaces) {
		named := slices.Contains(in.MACs, from.mac.String())
		if in.Guest == from.guest && in.VLAN == int(from.vlan) && (named || len(in.MACs) == 0 && len(found.MACs) == 0) {
			found = in
		}
	}
	return found
}

func lastAddress(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	return addressFrom(bytes)
}
