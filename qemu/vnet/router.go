package vnet

import (
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket/layers"
)

const (
	dnsPort  = 53
	dhcpPort = 67
)

// route handles a frame that is addressed to the router, or is a broadcast or multicast.
func (n *Network) route(from sender, f frame) {
	if f.kind == etherARP {
		n.handleARP(from, f.payload)
		return
	}
	p, ok := parsePacket(f)
	if !ok {
		return
	}
	whole := !p.fragment && len(p.payload) >= udpHeader // no protocol here has a shorter header
	switch {
	case whole && p.src.Is6() && p.protocol == protocolICMPv6 &&
		(p.payload[0] == neighbourSolicitation || p.payload[0] == neighbourAdvertisement):
		n.handleDiscovery(from, p)
	case whole && p.src.Is4() && p.protocol == protocolUDP && p.ends().ours.Port() == dhcpPort:
		n.handleDHCP(from, p.payload[udpHeader:])
	case f.dst != routerMAC || p.dst.IsMulticast():
	case n.heldByGuest(p.dst):
		n.forward(p)
	case !whole:
	case p.protocol == protocolTCP:
		n.handleTCP(from, p)
	case p.protocol == protocolUDP:
		n.handleUDP(from, p)
	case p.protocol == icmpFor(p.dst).protocol:
		n.handleICMP(from, p)
	}
}

// forward routes a packet to another guest. If that guest's MAC address is unknown, the packet waits for it.
func (n *Network) forward(p packet) {
	b, hopLimitAt := slices.Clone(p.raw), 7
	if p.dst.Is4() {
		hopLimitAt = 8
	}
	if b[hopLimitAt] <= 1 {
		return
	}
	b[hopLimitAt]--
	if p.dst.Is4() {
		setChecksum(b[:len(b)-len(p.payload)], 10, 0)
	}
	if to, ok := n.neighbours[p.dst]; ok {
		n.sendFrame(to.station, etherTypeOf(p.dst), b)
	} else if n.solicit(p.dst) {
		waiting := n.unresolvedAt(p.dst)
		waiting.packets = append(waiting.packets[max(len(waiting.packets)+1-maxWaitingPackets, 0):], b)
	}
}

func (n *Network) handleUDP(from sender, p packet) {
	e, data := p.ends(), p.payload[udpHeader:]
	if e.ours.Port() == dnsPort {
		n.handleDNS(from, e, data)
		return
	}
	if e.ours.Port() == tftpPort && n.ours[p.dst] && n.loader != nil {
		n.handleTFTP(from, e, data)
		return
	}
	n.record(from.guest, "udp", p.dst.String(), e.ours.Port())
	if n.leadsOut(p.dst) {
		n.sendOut(from, e, data)
	} else {
		n.unreachable(from, p)
	}
}

// icmp holds the numbers that differ between ICMP and ICMPv6.
type icmp struct {
	protocol                             layers.IPProtocol
	echo, echoReply, unreachable, noPort byte
}

func icmpFor(addr netip.Addr) icmp {
	if addr.Is4() {
		return icmp{protocolICMP, 8, 0, 3, 3}
	}
	return icmp{protocolICMPv6, 128, 129, 1, 4}
}

func (n *Network) handleICMP(from sender, p packet) {
	switch numbers := icmpFor(p.dst); {
	case p.payload[0] != numbers.echo:
	case n.ours[p.dst]:
		p.payload[0] = numbers.echoReply
		n.sendPacket(from.station, packet{src: p.dst, dst: p.src, protocol: p.protocol, payload: p.payload})
	default:
		n.record(from.guest, "icmp", p.dst.String(), 0)
		n.unreachable(from, p)
	}
}

func (n *Network) unreachable(from sender, p packet) {
	const quoted = 512 // fits the smallest MTU
	numbers := icmpFor(p.dst)
	message := append([]byte{numbers.unreachable, numbers.noPort, 7: 0}, p.raw[:min(len(p.raw), quoted)]...)
	n.sendPacket(from.station, packet{src: p.dst, dst: p.src, protocol: numbers.protocol, payload: message})
}
