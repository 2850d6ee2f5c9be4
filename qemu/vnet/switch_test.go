package vnet

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

func (c card) gets(want []byte) {
	c.t.Helper()
	if got := c.next(); !bytes.Equal(got.Data(), want) {
		c.t.Fatalf("%s got %s", c.mac, got)
	}
}

func TestSwitchFloodsThenLearns(t *testing.T) {
	n := start(t, site())
	a, b, c := plug(t, n, "m1", m1MAC), plug(t, n, "m2", m2MAC), plug(t, n, "w1", w1MAC)
	vrrp := net.HardwareAddr{1, 0, 0x5e, 0, 0, 0x12}
	for _, to := range []net.HardwareAddr{layers.EthernetBroadcast, vrrp, b.mac} {
		sent := a.send(to, gopacket.Payload("hello"))
		b.gets(sent)
		c.gets(sent)
	}
	a.gets(b.send(a.mac, gopacket.Payload(make([]byte, 65535))))
	a.send(net.HardwareAddr{1, 0x80, 0xc2, 0, 0, 2}, gopacket.Payload("LACP"))
	a.quiet()
	c.quiet()

	// What was learnt on one VLAN says nothing about another.
	sent := b.on(20).send(a.mac, gopacket.Payload("tagged"))
	a.gets(sent)
	c.gets(sent)
}

func TestBondDoesNotLoopAndFailsOver(t *testing.T) {
	n := start(t, site())
	first, second, other := plug(t, n, "m1", m1MAC), plug(t, n, "m1", m1MAC), plug(t, n, "m2", m2MAC)
	other.gets(first.askARP("192.0.2.11", "192.0.2.11"))
	second.quiet()
	other.gets(second.askARP("192.0.2.11", "192.0.2.11"))
	second.gets(other.send(first.mac, gopacket.Payload("hello")))
	first.quiet()
}

func TestStalledGuestHoldsUpNobody(t *testing.T) {
	n := start(t, site())
	a, b := plug(t, n, "m1", m1MAC), plug(t, n, "m2", m2MAC)
	plug(t, n, "w1", w1MAC)
	for range 3 * queueLimit / 60000 {
		b.gets(a.send(layers.EthernetBroadcast, gopacket.Payload(make([]byte, 60000))))
	}
	n.locked(func() {
		for p := range n.ports {
			p.mu.Lock()
			if len(p.queue) > queueLimit+largestFrame {
				t.Errorf("%d bytes wait for %s", len(p.queue), p.guest)
			}
			p.mu.Unlock()
		}
	})
}

func TestGuestComesBackAfterAPowerCut(t *testing.T) {
	n := start(t, site())
	a, b := plug(t, n, "m1", m1MAC), plug(t, n, "m2", m2MAC)
	a.quiet()
	a.conn.Write([]byte{0, 0, 1, 0, 'c', 'u', 't'})
	a.conn.Close()
	for attached := true; attached; time.Sleep(time.Millisecond) {
		n.locked(func() { attached = n.attached("m1") })
	}
	a = plug(t, n, "m1", m1MAC)
	a.gets(b.send(a.mac, gopacket.Payload("hello")))
}

func TestRouterAnswersARP(t *testing.T) {
	n := start(t, site())
	a := plug(t, n, "m2", m2MAC)
	for target, c := range map[string]card{"192.0.2.1": a, "192.0.2.53": a, "172.20.0.254": a.on(20)} {
		c.askARP("192.0.2.12", target)
		if got := reply[*layers.ARP](c); got.Operation != layers.ARPReply ||
			mac(got.SourceHwAddress) != routerMAC || net.IP(got.SourceProtAddress).String() != target {
			t.Errorf("%s: %+v", target, got)
		}
	}
}

func TestRouterClaimsOnlyWhatNoGuestDoes(t *testing.T) {
	n := start(t, site())
	a := plug(t, n, "m1", m1MAC)
	a.askARP("192.0.2.88", "192.0.2.88") // an address that the plan lacks
	askAll := func() {
		a.askARP("0.0.0.0", "192.0.2.77") // is it free?
		for _, target := range []string{"192.0.2.10", "192.0.2.12", "192.0.2.88", "192.0.2.99"} {
			a.askARP("192.0.2.11", target)
		}
	}
	askAll()
	a.quiet()
	time.Sleep(claimTimeout)
	askAll()
	if got := net.IP(reply[*layers.ARP](a).SourceProtAddress).String(); got != "192.0.2.99" {
		t.Errorf("the router claims %s", got)
	}
	a.quiet()
}

func TestRouterAnswersIPv6(t *testing.T) {
	a := plug(t, start(t, site()), "m1", m1MAC).on(10)
	icmp := func(kind uint8) *layers.ICMPv6 { return &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(kind, 0)} }
	solicit := func(from, target string) {
		a.send(net.HardwareAddr{0x33, 0x33, 0xff, 0, 0, 1}, ipHeader(from, "ff02::1:ff00:1", protocolICMPv6),
			icmp(layers.ICMPv6TypeNeighborSolicitation), &layers.ICMPv6NeighborSolicitation{TargetAddress: net.ParseIP(target)})
	}
	solicit("::", "2001:db8::11")
	solicit("2001:db8::11", "2001:db8::1")
	if got := reply[*layers.ICMPv6NeighborAdvertisement](a); got.TargetAddress.String() != "2001:db8::1" ||
		!got.Solicited() || mac(got.Options[0].Data) != routerMAC {
		t.Errorf("%+v", got)
	}
	a.send(routerMAC[:], ipHeader("2001:db8::11", "2001:db8::1", protocolICMPv6),
		icmp(layers.ICMPv6TypeEchoRequest), &layers.ICMPv6Echo{SeqNumber: 5})
	if got := reply[*layers.ICMPv6](a); got.TypeCode.Type() != layers.ICMPv6TypeEchoReply {
		t.Errorf("%+v", got)
	}
}

func TestRoutingAcrossVLANsAndToAMovingAddress(t *testing.T) {
	n := start(t, site())
	w1, m1, m2 := plug(t, n, "w1", w1MAC), plug(t, n, "m1", m1MAC), plug(t, n, "m2", m2MAC)
	w1.send(routerMAC[:], ipHeader("10.1.0.21", "172.20.0.12", protocolICMP), ping(1))
	question := m2.next()
	if layerOf[*layers.Dot1Q](t, question).VLANIdentifier != 20 ||
		net.IP(layerOf[*layers.ARP](t, question).DstProtAddress).String() != "172.20.0.12" {
		t.Fatal(question)
	}
	m2.on(20).askARP("172.20.0.12", "172.20.0.12")
	if got := reply[*layers.IPv4](m2.on(20)); got.TTL != 63 || got.SrcIP.String() != "10.1.0.21" {
		t.Errorf("%+v", got)
	}
	for _, holder := range []card{m1, m2} {
		for announcement := holder.askARP("192.0.2.10", "192.0.2.10"); !bytes.Equal(w1.next().Data(), announcement); {
		}
		w1.send(routerMAC[:], ipHeader("10.1.0.21", "192.0.2.10", protocolICMP), ping(2))
		reply[*layers.ICMPv4](holder)
	}
	wantAttempts(t, n)
}

// No frame, however cut or garbled, may bring the process down.
func FuzzFrames(f *testing.F) {
	udp := func(port layers.UDPPort) *layers.UDP { return &layers.UDP{SrcPort: 68, DstPort: port} }
	v4, v6 := &layers.Ethernet{EthernetType: etherIPv4}, &layers.Ethernet{EthernetType: etherIPv6}
	for _, parts := range [][]gopacket.SerializableLayer{
		{v4, ipHeader("192.0.2.11", "192.0.2.1", protocolTCP), &layers.TCP{DstPort: 80, SYN: true}},
		{v4, ipHeader("192.0.2.11", "10.1.0.21", protocolICMP), ping(1)},
		{v4, ipHeader("192.0.2.11", "192.0.2.1", protocolUDP), udp(53), dnsQuery("example.com", layers.DNSTypeA)},
		{v4, ipHeader("0.0.0.0", "255.255.255.255", protocolUDP), udp(67),
			dhcpMessage(make([]byte, 6), layers.DHCPMsgTypeDiscover)},
		{v6, ipHeader("2001:db8::11", "2001:db8::1", protocolICMPv6),
			&layers.ICMPv6{TypeCode: neighbourSolicitation << 8}, gopacket.Payload(make([]byte, 20))},
	} {
		ethernet := parts[0].(*layers.Ethernet)
		ethernet.SrcMAC, ethernet.DstMAC = make([]byte, 6), routerMAC[:]
		f.Add(serialize(f, parts...))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		n, p := start(t, site()), &port{guest: "m1"}
		n.locked(func() {
			for i := range b {
				n.receive(p, bytes.Clone(b[:i]))
				for _, value := range []byte{0, 1, 0x4f, 0xff} {
					garbled := bytes.Clone(b)
					garbled[i] = value
					n.receive(p, garbled)
				}
			}
		})
	})
}
