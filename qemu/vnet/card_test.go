package vnet

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// card plays a guest's card with crafted frames.
type card struct {
	t    *testing.T
	conn net.Conn
	mac  net.HardwareAddr
	vlan uint16
}

func plug(t *testing.T, n *Network, guest, address string) card {
	socket, err := n.Attach(guest)
	must(t, err)
	defer socket.Close()
	conn, err := net.FileConn(socket)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	hardware, err := net.ParseMAC(address)
	must(t, err)
	return card{t: t, conn: conn, mac: hardware}
}

func (c card) on(vlan uint16) card { c.vlan = vlan; return c }

func serialize(t testing.TB, parts ...gopacket.SerializableLayer) []byte {
	t.Helper()
	var network gopacket.NetworkLayer
	for _, part := range parts {
		switch part := part.(type) {
		case gopacket.NetworkLayer:
			network = part
		case interface {
			SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
		}:
			must(t, part.SetNetworkLayerForChecksum(network))
		}
	}
	buffer := gopacket.NewSerializeBuffer()
	must(t, gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, parts...))
	return buffer.Bytes()
}

// send sends a frame and returns its bytes.
func (c card) send(to net.HardwareAddr, parts ...gopacket.SerializableLayer) []byte {
	c.t.Helper()
	kind := layers.EthernetType(0x88b5) // for experiments
	switch parts[0].(type) {
	case *layers.ARP:
		kind = layers.EthernetTypeARP
	case *layers.IPv4:
		kind = layers.EthernetTypeIPv4
	case *layers.IPv6:
		kind = layers.EthernetTypeIPv6
	}
	if c.vlan != 0 {
		parts, kind = append([]gopacket.SerializableLayer{&layers.Dot1Q{VLANIdentifier: c.vlan, Type: kind}}, parts...),
			layers.EthernetTypeDot1Q
	}
	b := serialize(c.t,
		append([]gopacket.SerializableLayer{&layers.Ethernet{SrcMAC: c.mac, DstMAC: to, EthernetType: kind}}, parts...)...)
	_, err := c.conn.Write(append(be.AppendUint32(nil, uint32(len(b))), b...))
	must(c.t, err)
	return b
}

// next returns the next frame, whose checksums must be right.
func (c card) next() gopacket.Packet {
	c.t.Helper()
	size := make([]byte, 4)
	_, err := io.ReadFull(c.conn, size)
	must(c.t, err)
	b := make([]byte, be.Uint32(size))
	_, err = io.ReadFull(c.conn, b)
	must(c.t, err)
	p := gopacket.NewPacket(b, layers.LayerTypeEthernet, gopacket.Default)
	for _, layer := range p.Layers() {
		if layer, ok := layer.(interface {
			SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
		}); ok {
			must(c.t, layer.SetNetworkLayerForChecksum(p.NetworkLayer()))
		}
	}
	if err, wrong := p.VerifyChecksums(); err != nil || len(wrong) > 0 {
		c.t.Errorf("checksums: %v %+v\n%s", err, wrong, p)
	}
	return p
}

// reply returns a layer of the next frame that is for this card alone.
func reply[L gopacket.Layer](c card) L {
	c.t.Helper()
	for {
		if p := c.next(); p.LinkLayer().(*layers.Ethernet).DstMAC.String() == c.mac.String() {
			var vlan uint16
			if tag, ok := p.Layer(layers.LayerTypeDot1Q).(*layers.Dot1Q); ok {
				vlan = tag.VLANIdentifier
			}
			if vlan != c.vlan {
				c.t.Errorf("the reply is on VLAN %d, want %d", vlan, c.vlan)
			}
			return layerOf[L](c.t, p)
		}
	}
}

func layerOf[L gopacket.Layer](t *testing.T, p gopacket.Packet) (none L) {
	t.Helper()
	for _, layer := range p.Layers() {
		if found, ok := layer.(L); ok {
			return found
		}
	}
	t.Fatalf("no %T in %s", none, p)
	return none
}

// quiet checks that no frame waits, by a ping whose answer must come first.
// Once it returns, the network has handled all that the card sent.
func (c card) quiet() {
	c.t.Helper()
	c.send(routerMAC[:], ipHeader("192.0.2.200", "192.0.2.1", protocolICMP), ping(77))
	p := c.next()
	if answer, ok := p.Layer(layers.LayerTypeICMPv4).(*layers.ICMPv4); !ok || answer.Seq != 77 {
		c.t.Fatalf("%s got %s", c.mac, p)
	}
}

func ping(seq uint16) *layers.ICMPv4 {
	return &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(layers.ICMPv4TypeEchoRequest, 0), Seq: seq}
}

func ipHeader(from, to string, protocol layers.IPProtocol) gopacket.SerializableLayer {
	if src, dst := net.ParseIP(from), net.ParseIP(to); src.To4() == nil {
		return &layers.IPv6{Version: 6, HopLimit: 255, SrcIP: src, DstIP: dst, NextHeader: protocol}
	} else {
		return &layers.IPv4{Version: 4, TTL: 64, SrcIP: src, DstIP: dst, Protocol: protocol}
	}
}

func (c card) askARP(from, target string) []byte {
	return c.send(layers.EthernetBroadcast, &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
		SourceHwAddress: c.mac, SourceProtAddress: net.ParseIP(from).To4(),
		DstHwAddress: make([]byte, 6), DstProtAddress: net.ParseIP(target).To4(),
	})
}
