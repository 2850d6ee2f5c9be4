package vnet

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

var be = binary.BigEndian

const (
	etherIPv4 = layers.EthernetTypeIPv4
	etherARP  = layers.EthernetTypeARP
	etherIPv6 = layers.EthernetTypeIPv6

	protocolICMP   = layers.IPProtocolICMPv4
	protocolTCP    = layers.IPProtocolTCP
	protocolUDP    = layers.IPProtocolUDP
	protocolICMPv6 = layers.IPProtocolICMPv6
)

// encode joins headers and a payload. What cannot be encoded is lost, as on any network.
func encode(parts ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	if gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, parts...) != nil {
		return nil
	}
	return buffer.Bytes()
}

type mac [6]byte

var broadcastMAC = mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

func (m mac) String() string { return net.HardwareAddr(m[:]).String() }
func (m mac) isGroup() bool  { return m[0]&1 != 0 }

// frame is an Ethernet frame. VLAN 0 is untagged.
type frame struct {
	dst, src mac
	vlan     uint16
	kind     layers.EthernetType
	payload  []byte
}

func parseFrame(b []byte) (frame, bool) {
	var ethernet layers.Ethernet
	if ethernet.DecodeFromBytes(b, gopacket.NilDecodeFeedback) != nil {
		return frame{}, false
	}
	f := frame{dst: mac(ethernet.DstMAC), src: mac(ethernet.SrcMAC), kind: ethernet.EthernetType, payload: ethernet.Payload}
	if f.kind != layers.EthernetTypeDot1Q {
		return f, true
	}
	var tag layers.Dot1Q
	ok := tag.DecodeFromBytes(f.payload, gopacket.NilDecodeFeedback) == nil
	f.vlan, f.kind, f.payload = tag.VLANIdentifier, tag.Type, tag.Payload
	return f, ok
}

// bytes encodes the frame in one allocation, as every packet of a download passes through here.
func (f frame) bytes() []byte {
	const longestHeader, shortestFrame = 18, 60
	b := make([]byte, 0, max(longestHeader+len(f.payload), shortestFrame))
	b = append(append(b, f.dst[:]...), f.src[:]...)
	if f.vlan != 0 {
		b = be.AppendUint16(be.AppendUint16(b, uint16(layers.EthernetTypeDot1Q)), f.vlan)
	}
	b = append(be.AppendUint16(b, uint16(f.kind)), f.payload...)
	return b[:max(len(b), shortestFrame)]
}

// packet is an IPv4 or IPv6 packet. If it has IPv6 extension headers, protocol is that of the first.
type packet struct {
	src, dst netip.Addr
	protocol layers.IPProtocol
	payload  []byte
	// These are set by parsePacket alone.
	fragment bool
	raw      []byte
}

// parsePacket uses gVisor's headers, which read a packet in place, where gopacket would decode it into a large struct.
func parsePacket(f frame) (p packet, ok bool) {
	var ip header.Network
	switch v4, v6 := header.IPv4(f.payload), header.IPv6(f.payload); {
	case f.kind == etherIPv4 && v4.IsValid(len(v4)):
		ip, p.raw, p.fragment = v4, v4[:v4.TotalLength()], v4.More() || v4.FragmentOffset() != 0
	case f.kind == etherIPv6 && v6.IsValid(len(v6)):
		ip, p.raw = v6, v6[:header.IPv6MinimumSize+int(v6.PayloadLength())]
	default:
		return p, false
	}
	p.src, p.dst = fromStackAddress(ip.SourceAddress()), fromStackAddress(ip.DestinationAddress())
	p.protocol, p.payload = layers.IPProtocol(ip.TransportProtocol()), ip.Payload()
	return p, true
}

func etherTypeOf(addr netip.Addr) layers.EthernetType {
	if addr.Is4() {
		return etherIPv4
	}
	return etherIPv6
}

// checksumAt is where each protocol's header keeps its checksum.
var checksumAt = [...]int{protocolICMP: 2, protocolUDP: 6, protocolICMPv6: 2}

// bytes returns the packet with all its checksums.
func (p packet) bytes() []byte {
	const hops = 255 // neighbour discovery accepts no other
	src, dst, payload := p.src.AsSlice(), p.dst.AsSlice(), gopacket.Payload(slices.Clone(p.payload))
	pseudoHeader := gopacket.ComputeChecksum(slices.Concat(src, dst), uint32(p.protocol)+uint32(len(payload)))
	if p.protocol == protocolICMP {
		pseudoHeader = 0
	}
	at := checksumAt[p.protocol]
	setChecksum(payload, at, pseudoHeader)
	if p.protocol == protocolUDP && be.Uint16(payload[at:]) == 0 {
		be.PutUint16(payload[at:], 0xffff) // zero would mean that there is none
	}
	if p.dst.Is4() {
		return encode(&layers.IPv4{Version: 4, Flags: layers.IPv4DontFragment,
			TTL: hops, Protocol: p.protocol, SrcIP: src, DstIP: dst}, payload)
	}
	return encode(&layers.IPv6{Version: 6, HopLimit: hops, NextHeader: p.protocol, SrcIP: src, DstIP: dst}, payload)
}

func setChecksum(b []byte, at int, pseudoHeader uint32) {
	be.PutUint16(b[at:], 0)
	be.PutUint16(b[at:], gopacket.FoldChecksum(gopacket.ComputeChecksum(b, pseudoHeader)))
}

func addressFrom(b []byte) netip.Addr {
	addr, _ := netip.AddrFromSlice(b)
	return addr
}

// ends are the two ends of a conversation: the guest's, and the one for which the network answers.
type ends struct{ guest, ours netip.AddrPort }

// ends reads the ports of a guest's UDP packet.
func (p packet) ends() ends {
	return ends{netip.AddrPortFrom(p.src, be.Uint16(p.payload)), netip.AddrPortFrom(p.dst, be.Uint16(p.payload[2:]))}
}

const udpHeader = 8

// datagram returns a UDP packet from our end to the guest's.
func (e ends) datagram(data []byte) packet {
	udp := make(header.UDP, udpHeader)
	udp.Encode(&header.UDPFields{SrcPort: e.ours.Port(), DstPort: e.guest.Port(), Length: uint16(udpHeader + len(data))})
	return packet{src: e.ours.Addr(), dst: e.guest.Addr(), protocol: protocolUDP, payload: append(udp, data...)}
}
