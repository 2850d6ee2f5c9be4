package vnet

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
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

// decode reads one header, and leaves what follows it alone.
func decode(header gopacket.DecodingLayer, b []byte) bool {
	return header.DecodeFromBytes(b, gopacket.NilDecodeFeedback) == nil
}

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
	if !decode(&ethernet, b) {
		return frame{}, false
	}
	f := frame{dst: mac(ethernet.DstMAC), src: mac(ethernet.SrcMAC), kind: ethernet.EthernetType, payload: ethernet.Payload}
	if f.kind != layers.EthernetTypeDot1Q {
		return f, true
	}
	var tag layers.Dot1Q
	ok := decode(&tag, f.payload)
	f.vlan, f.kind, f.payload = tag.VLANIdentifier, tag.Type, tag.Payload
	return f, ok
}

func (f frame) bytes() []byte {
	ethernet := &layers.Ethernet{DstMAC: f.dst[:], SrcMAC: f.src[:], EthernetType: f.kind}
	if f.vlan == 0 {
		return encode(ethernet, gopacket.Payload(f.payload))
	}
	ethernet.EthernetType = layers.EthernetTypeDot1Q
	return encode(ethernet, &layers.Dot1Q{VLANIdentifier: f.vlan, Type: f.kind}, gopacket.Payload(f.payload))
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

func parsePacket(f frame) (p packet, ok bool) {
	var v4 layers.IPv4
	var v6 layers.IPv6
	var size int
	switch {
	case f.kind == etherIPv4 && decode(&v4, f.payload):
		p = packet{src: addressFrom(v4.SrcIP), dst: addressFrom(v4.DstIP), protocol: v4.Protocol, payload: v4.Payload}
		p.fragment = v4.Flags&layers.IPv4MoreFragments != 0 || v4.FragOffset != 0
		size = int(v4.Length)
	case f.kind == etherIPv6 && decode(&v6, f.payload):
		p = packet{src: addressFrom(v6.SrcIP), dst: addressFrom(v6.DstIP), protocol: v6.NextHeader, payload: v6.Payload}
		size = len(v6.Contents) + int(v6.Length)
	}
	if size == 0 || size > len(f.payload) {
		return packet{}, false
	}
	p.raw = f.payload[:size]
	return p, true
}

func (p packet) kind() layers.EthernetType {
	if p.dst.Is4() {
		return etherIPv4
	}
	return etherIPv6
}

// checksumAt is where each protocol's header keeps its checksum.
var checksumAt = [...]int{protocolICMP: 2, protocolTCP: 16, protocolUDP: 6, protocolICMPv6: 2}

// bytes returns the packet with all its checksums. The payload is not decoded, so TCP options pass through as they are.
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

// ends are the two ends of a conversation: a guest's, and the one we play.
type ends struct{ guest, ours netip.AddrPort }

// ends reads the ports of a guest's TCP or UDP packet.
func (p packet) ends() ends {
	return ends{netip.AddrPortFrom(p.src, be.Uint16(p.payload)), netip.AddrPortFrom(p.dst, be.Uint16(p.payload[2:]))}
}

// packet addresses a TCP or UDP header to the guest's end, in place.
func (e ends) packet(protocol layers.IPProtocol, payload []byte) packet {
	be.PutUint16(payload, e.ours.Port())
	be.PutUint16(payload[2:], e.guest.Port())
	return packet{src: e.ours.Addr(), dst: e.guest.Addr(), protocol: protocol, payload: payload}
}

const udpHeader = 8

func (e ends) datagram(data []byte) packet {
	header := make([]byte, udpHeader)
	be.PutUint16(header[4:], uint16(udpHeader+len(data)))
	return e.packet(protocolUDP, append(header, data...))
}

// segment is a TCP header and its data.
type segment []byte

const (
	flagFIN = 0x01
	flagSYN = 0x02
	flagRST = 0x04
	flagACK = 0x10

	tcpHeader = 20
)

func (s segment) valid() bool {
	return len(s) >= tcpHeader && s.headerSize() >= tcpHeader && s.headerSize() <= len(s)
}
func (s segment) headerSize() int    { return 4 * int(s[12]>>4) }
func (s segment) seq() uint32        { return be.Uint32(s[4:]) }
func (s segment) ack() uint32        { return be.Uint32(s[8:]) }
func (s segment) has(flag byte) bool { return s[13]&flag != 0 }
func (s segment) opens() bool        { return s[13]&(flagSYN|flagACK|flagRST) == flagSYN }

// answering turns a SYN into the SYN-ACK for another SYN.
func (s segment) answering(other segment) segment {
	answer := append(segment(nil), s[:s.headerSize()]...)
	be.PutUint32(answer[8:], other.seq()+1)
	answer[13] = flagSYN | flagACK
	return answer
}

// refusal returns the reset that answers s where there is no connection.
func (s segment) refusal() segment {
	if s.has(flagACK) {
		return reset(s.ack(), 0, flagRST)
	}
	return reset(0, s.seq()+1+uint32(len(s)-s.headerSize()), flagRST|flagACK)
}

func reset(seq, ack uint32, flags byte) segment {
	s := make(segment, tcpHeader)
	be.PutUint32(s[4:], seq)
	be.PutUint32(s[8:], ack)
	s[12], s[13] = tcpHeader/4<<4, flags
	return s
}
