package vnet

import (
	"encoding/binary"
	"net"
	"net/netip"
)

// The few headers are read and written here. A packet library would add its
// protocol tables to the start of every command; the tests use one as a judge.

var be = binary.BigEndian

const (
	etherIPv4 = 0x0800
	etherARP  = 0x0806
	etherVLAN = 0x8100
	etherIPv6 = 0x86dd

	protocolICMP   = 1
	protocolTCP    = 6
	protocolUDP    = 17
	protocolICMPv6 = 58
)

type mac [6]byte

var broadcastMAC = mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

func (m mac) String() string { return net.HardwareAddr(m[:]).String() }
func (m mac) isGroup() bool  { return m[0]&1 != 0 }

// frame is an Ethernet frame. VLAN 0 is untagged.
type frame struct {
	dst, src   mac
	vlan, kind uint16
	payload    []byte
}

func parseFrame(b []byte) (f frame, ok bool) {
	if len(b) < 18 {
		return f, false
	}
	f = frame{dst: mac(b), src: mac(b[6:]), kind: be.Uint16(b[12:]), payload: b[14:]}
	if f.kind == etherVLAN {
		f.vlan, f.kind, f.payload = be.Uint16(b[14:])&0xfff, be.Uint16(b[16:]), b[18:]
	}
	return f, true
}

func (f frame) bytes() []byte {
	const shortest = 60
	b := make([]byte, 0, max(18+len(f.payload), shortest))
	b = append(append(b, f.dst[:]...), f.src[:]...)
	if f.vlan != 0 {
		b = be.AppendUint16(be.AppendUint16(b, etherVLAN), f.vlan)
	}
	b = append(be.AppendUint16(b, f.kind), f.payload...)
	return b[:max(len(b), shortest)]
}

// packet is an IPv4 or IPv6 packet. IPv6's extension headers count as payload.
type packet struct {
	src, dst netip.Addr
	protocol byte
	payload  []byte
	// These are set by parsePacket alone.
	fragment bool
	raw      []byte
}

func parsePacket(f frame) (p packet, ok bool) {
	b := f.payload
	var header, total int
	switch {
	case f.kind == etherIPv4 && len(b) >= 20:
		header, total = 4*int(b[0]&0xf), int(be.Uint16(b[2:]))
		p = packet{src: addressFrom(b[12:16]), dst: addressFrom(b[16:20]), protocol: b[9], fragment: be.Uint16(b[6:])&0x3fff != 0}
	case f.kind == etherIPv6 && len(b) >= 40:
		header, total = 40, 40+int(be.Uint16(b[4:]))
		p = packet{src: addressFrom(b[8:24]), dst: addressFrom(b[24:40]), protocol: b[6]}
	}
	if header < 20 || total < header || total > len(b) {
		return p, false
	}
	p.raw, p.payload = b[:total], b[header:total]
	return p, true
}

func (p packet) kind() uint16 {
	if p.dst.Is4() {
		return etherIPv4
	}
	return etherIPv6
}

// checksumAt is where each protocol's header keeps its checksum.
var checksumAt = [...]int{protocolICMP: 2, protocolTCP: 16, protocolUDP: 6, protocolICMPv6: 2}

// bytes returns the packet with all its checksums.
func (p packet) bytes() []byte {
	const hops = 255 // neighbour discovery accepts no other
	addresses, size := append(p.src.AsSlice(), p.dst.AsSlice()...), len(p.payload)
	b := make([]byte, 0, 40+size)
	if p.dst.Is4() {
		b = be.AppendUint16(append(b, 0x45, 0), uint16(20+size))
		b = append(append(b, 0, 0, 0x40, 0, hops, p.protocol, 0, 0), addresses...)
		setChecksum(b, 10, 0)
	} else {
		b = be.AppendUint16(append(b, 0x60, 0, 0, 0), uint16(size))
		b = append(append(b, p.protocol, hops), addresses...)
	}
	b = append(b, p.payload...)
	pseudoHeader := sum(addresses) + uint64(p.protocol) + uint64(size)
	if p.protocol == protocolICMP {
		pseudoHeader = 0
	}
	payload, at := b[len(b)-size:], checksumAt[p.protocol]
	setChecksum(payload, at, pseudoHeader)
	if p.protocol == protocolUDP && be.Uint16(payload[at:]) == 0 {
		be.PutUint16(payload[at:], 0xffff) // zero would mean that there is none
	}
	return b
}

func setChecksum(b []byte, at int, total uint64) {
	be.PutUint16(b[at:], 0)
	for total += sum(b); total > 0xffff; {
		total = total>>16 + total&0xffff
	}
	be.PutUint16(b[at:], ^uint16(total))
}

func sum(b []byte) (total uint64) {
	for ; len(b) >= 4; b = b[4:] {
		total += uint64(be.Uint32(b))
	}
	var rest [4]byte
	copy(rest[:], b)
	return total + uint64(be.Uint32(rest[:]))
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
func (e ends) packet(protocol byte, payload []byte) packet {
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
