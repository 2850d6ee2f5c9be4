package vnet

import (
	"net/netip"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

const (
	routerAdvertisement    = 134
	neighbourSolicitation  = 135
	neighbourAdvertisement = 136

	// claimTimeout is how long the guests have to claim an address that the plan lacks, before the router answers for it.
	claimTimeout = 500 * time.Millisecond
	// maxWaitingPackets is how many packets are kept for a neighbour that has yet to answer.
	maxWaitingPackets = 8
)

// unresolvedAddress is an address whose MAC address has been asked for, without an answer so far.
type unresolvedAddress struct {
	since   time.Time
	packets [][]byte // to send once the answer comes
}

func (n *Network) unresolvedAt(addr netip.Addr) *unresolvedAddress {
	if n.unresolved[addr] == nil {
		n.unresolved[addr] = &unresolvedAddress{since: time.Now()}
	}
	return n.unresolved[addr]
}

// heldByGuest reports whether a guest is meant to have addr, or has claimed it.
func (n *Network) heldByGuest(addr netip.Addr) bool {
	_, seen := n.neighbours[addr]
	return seen || n.isGuest(addr)
}

// answersFor reports whether the router answers ARP or neighbour discovery for target. It does so for its own
// addresses, and for any that no guest claims in time: only the packet that follows shows what the asker wanted there.
func (n *Network) answersFor(asker, target netip.Addr) bool {
	switch {
	case asker.IsUnspecified() || asker == target: // The guest is checking or announcing its own address.
		return false
	case n.ours[target]:
		return true
	}
	return !n.heldByGuest(target) && target.IsGlobalUnicast() && time.Since(n.unresolvedAt(target).since) >= claimTimeout
}

func (n *Network) learn(addr netip.Addr, from sender) {
	if !addr.IsGlobalUnicast() || n.ours[addr] {
		return
	}
	n.neighbours[addr], n.tcpPeers[addr] = from, from
	if waiting := n.unresolved[addr]; waiting != nil {
		for _, b := range waiting.packets {
			n.sendFrame(from.station, etherTypeOf(addr), b)
		}
		delete(n.unresolved, addr)
	}
}

// solicit asks who has addr, and reports whether there is a subnet to ask on.
func (n *Network) solicit(addr netip.Addr) bool {
	s := n.subnetOf(addr)
	if s == nil || !s.router.IsValid() {
		return false
	}
	if addr.Is4() {
		n.sendFrame(station{s.vlan, broadcastMAC}, etherARP, arp(layers.ARPRequest, routerMAC, s.router, mac{}, addr))
		return true
	}
	b := addr.As16()
	group := netip.AddrFrom16([16]byte{0: 0xff, 1: 2, 11: 1, 12: 0xff, 13: b[13], 14: b[14], 15: b[15]})
	const sourceMAC = 1
	n.sendPacket(station{s.vlan, mac{0x33, 0x33, 0xff, b[13], b[14], b[15]}}, packet{
		src: s.router, dst: group, protocol: protocolICMPv6, payload: discovery(neighbourSolicitation, 0, addr, sourceMAC),
	})
	return true
}

func arp(operation uint16, fromMAC mac, from netip.Addr, toMAC mac, to netip.Addr) []byte {
	return encode(&layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: etherIPv4, Operation: operation,
		SourceHwAddress: fromMAC[:], SourceProtAddress: from.AsSlice(), DstHwAddress: toMAC[:], DstProtAddress: to.AsSlice(),
	})
}

func (n *Network) handleARP(from sender, b []byte) {
	var a layers.ARP
	if a.DecodeFromBytes(b, gopacket.NilDecodeFeedback) != nil || a.AddrType != layers.LinkTypeEthernet ||
		a.Protocol != etherIPv4 || a.HwAddressSize != 6 || a.ProtAddressSize != 4 {
		return
	}
	asker, target := addressFrom(a.SourceProtAddress), addressFrom(a.DstProtAddress)
	n.learn(asker, from)
	if a.Operation == layers.ARPRequest && n.answersFor(asker, target) {
		n.sendFrame(from.station, etherARP, arp(layers.ARPReply, routerMAC, target, mac(a.SourceHwAddress), asker))
	}
}

// discovery returns a solicitation or advertisement with our MAC in the option.
func discovery(kind, flags byte, target netip.Addr, option byte) []byte {
	return slices.Concat([]byte{kind, 0, 0, 0, flags, 0, 0, 0}, target.AsSlice(), []byte{option, 1}, routerMAC[:])
}

func (n *Network) handleDiscovery(from sender, p packet) {
	if len(p.payload) < 24 {
		return
	}
	target := addressFrom(p.payload[8:24])
	if p.payload[0] == neighbourAdvertisement {
		n.learn(target, from)
		return
	}
	n.learn(p.src, from)
	if n.answersFor(p.src, target) {
		const routerSolicitedOverride, targetMAC = 0xe0, 2
		n.sendPacket(from.station, packet{
			src: target, dst: p.src, protocol: protocolICMPv6,
			payload: discovery(neighbourAdvertisement, routerSolicitedOverride, target, targetMAC),
		})
	}
}

// advertiseNothing sends a router advertisement with no route and no prefix, because iPXE would wait 15 seconds for
// one. An operating system gets none, as it could take the network to be up before DHCP is done.
func (n *Network) advertiseNothing(to station) {
	p := packet{
		src: netip.MustParseAddr("fe80::1"), dst: netip.IPv6LinkLocalAllNodes(), protocol: protocolICMPv6,
		payload: []byte{routerAdvertisement, 15: 0},
	}
	// iPXE wants the group's MAC address, but only its own port gets the frame.
	n.deliver(nil, to, frame{mac{0x33, 0x33, 5: 1}, routerMAC, to.vlan, etherIPv6, p.bytes()}.bytes())
}
