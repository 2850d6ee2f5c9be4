package vnet

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

func dhcpMessage(hardware net.HardwareAddr, kind layers.DHCPMsgType, options ...layers.DHCPOption) *layers.DHCPv4 {
	return &layers.DHCPv4{
		Operation: layers.DHCPOpRequest, HardwareType: layers.LinkTypeEthernet, ClientHWAddr: hardware, Xid: 7,
		Options: append(options, layers.NewDHCPOption(layers.DHCPOptMessageType, []byte{byte(kind)})),
	}
}

func (c card) dhcp(kind layers.DHCPMsgType, options ...layers.DHCPOption) (net.IP, map[layers.DHCPOpt][]byte) {
	c.t.Helper()
	c.send(layers.EthernetBroadcast, ipHeader("0.0.0.0", "255.255.255.255", protocolUDP),
		&layers.UDP{SrcPort: 68, DstPort: 67}, dhcpMessage(c.mac, kind, options...))
	answer, found := reply[*layers.DHCPv4](c), map[layers.DHCPOpt][]byte{}
	for _, option := range answer.Options {
		found[option.Type] = option.Data
	}
	return answer.YourClientIP.To4(), found
}

// lease takes a lease, and describes it.
func (c card) lease() string {
	c.t.Helper()
	offered, _ := c.dhcp(layers.DHCPMsgTypeDiscover)
	got, options := c.dhcp(layers.DHCPMsgTypeRequest, layers.NewDHCPOption(layers.DHCPOptRequestIP, offered))
	bits, _ := net.IPMask(options[layers.DHCPOptSubnetMask]).Size()
	return fmt.Sprintf("%s/%d via %s dns %s", got, bits,
		net.IP(options[layers.DHCPOptRouter]), net.IP(options[layers.DHCPOptDNS][:4]))
}

func TestLeases(t *testing.T) {
	config, heard := site(), make(chan Lease, 9)
	config.Shared = append(config.Shared, addresses("192.0.2.254")...)
	config.OnLease = func(l Lease) { heard <- l }
	n := start(t, config)
	_, err := n.Listen("192.0.2.253:80")
	must(t, err)
	if addr, ok := n.Address("w2"); ok {
		t.Errorf("w2 has %s before its lease", addr)
	}
	m2, w2 := plug(t, n, "m2", m2MAC), plug(t, n, "w2", w2MAC)
	for _, c := range []struct {
		card
		want string
	}{
		{plug(t, n, "m1", m1MAC), "192.0.2.11/24 via 192.0.2.1 dns 192.0.2.53"},
		{plug(t, n, "m1", "52:54:00:00:02:01"), "192.0.2.252/24 via 192.0.2.1 dns 192.0.2.1"},
		{m2.on(20), "172.20.0.12/24 via 172.20.0.254 dns 172.20.0.254"},
		{w2, "192.0.2.251/24 via 192.0.2.1 dns 192.0.2.1"},
		{w2.on(30), "198.18.0.254/24 via 198.18.0.1 dns 198.18.0.1"},
	} {
		for range 2 {
			if got := c.lease(); got != c.want {
				t.Errorf("%s on VLAN %d: %s, want %s", c.mac, c.vlan, got, c.want)
			}
		}
		if l := <-heard; l.MAC != c.mac.String() || !strings.HasPrefix(c.want, l.Address.String()) {
			t.Errorf("heard of %+v, want %s", l, c.want)
		}
	}
	if addr, _ := n.Address("w2"); addr.String() != "192.0.2.251" || len(leasesOf(n)) != 5 {
		t.Errorf("w2 has %s; leases: %v", addr, leasesOf(n))
	}
	_, options := w2.dhcp(layers.DHCPMsgTypeRequest, layers.NewDHCPOption(layers.DHCPOptRequestIP, []byte{192, 0, 2, 11}))
	if kind := layers.DHCPMsgType(options[layers.DHCPOptMessageType][0]); kind != layers.DHCPMsgTypeNak {
		t.Errorf("asking for another's address got %s", kind)
	}
}

func TestBootURLIsForIPXEAlone(t *testing.T) {
	const userClass, bootFile = 77, 67
	n := start(t, site())
	n.SetBootURL("http://boot/all")
	n.SetBootURL("http://boot/m1", "m1")
	for want, c := range map[string]card{"http://boot/m1": plug(t, n, "m1", m1MAC), "http://boot/all": plug(t, n, "m2", m2MAC)} {
		if _, options := c.dhcp(layers.DHCPMsgTypeDiscover,
			layers.NewDHCPOption(userClass, []byte("iPXE"))); string(options[bootFile]) != want {
			t.Errorf("got %q, want %s", options[bootFile], want)
		}
		if p := c.next(); layerOf[*layers.ICMPv6RouterAdvertisement](t, p).RouterLifetime != 0 || p.Data()[0] != 0x33 {
			t.Error(p)
		}
		if _, options := c.dhcp(layers.DHCPMsgTypeDiscover); options[bootFile] != nil {
			t.Errorf("a plain client got %s", options[bootFile])
		}
	}
}

func dnsQuery(name string, kind layers.DNSType) *layers.DNS {
	return &layers.DNS{ID: 9, Questions: []layers.DNSQuestion{{Name: []byte(name), Type: kind, Class: layers.DNSClassIN}}}
}

func TestDNS(t *testing.T) {
	n := start(t, site())
	must(t, n.AddName("API.example.com.", addresses("192.0.2.10")...))
	_, err := n.Listen("files.example.com:80")
	must(t, err)
	m1 := plug(t, n, "m1", m1MAC)
	for _, c := range []struct {
		name string
		kind layers.DNSType
		want string
	}{
		{"api.EXAMPLE.com", layers.DNSTypeA, "No Error 192.0.2.10"},
		{"api.example.com", layers.DNSTypeAAAA, "No Error"},
		{"files.example.com", layers.DNSTypeA, "No Error 192.0.2.254"},
		{"files.example.com", layers.DNSTypeAAAA, "No Error 2001:db8::ffff:ffff:ffff:fffe"},
		{"Quay.io", layers.DNSTypeA, "Non-Existent Domain"},
		{"\x1b[2J.example", layers.DNSTypeA, "Non-Existent Domain"},
	} {
		for server, client := range map[string]string{"198.51.100.53": "192.0.2.11", "2001:db8::1": "2001:db8::11"} {
			m1.send(routerMAC[:], ipHeader(client, server, protocolUDP),
				&layers.UDP{SrcPort: 4000, DstPort: 53}, dnsQuery(c.name, c.kind))
			answer := reply[*layers.DNS](m1)
			got := answer.ResponseCode.String()
			for _, record := range answer.Answers {
				got += " " + record.IP.String()
			}
			if got != c.want || answer.ID != 9 {
				t.Errorf("%s %s at %s: %s, want %s", c.name, c.kind, server, got, c.want)
			}
		}
	}
	wantAttempts(t, n, "m1 looked up quay.io", `m1 looked up \x1b[2j.example`)
}

func TestAttemptsAreRefusedCountedAndToldOnce(t *testing.T) {
	config, heard := site(), make(chan Attempt) // a listener that is slow
	config.OnAttempt = func(a Attempt) { heard <- a }
	n := start(t, config)
	m1 := plug(t, n, "m1", m1MAC)
	for range 3 {
		m1.send(routerMAC[:], ipHeader("192.0.2.11", "203.0.113.9", protocolTCP),
			&layers.TCP{SrcPort: 4000, DstPort: 443, SYN: true, Seq: 41})
		if got := reply[*layers.TCP](m1); !got.RST || !got.ACK || got.Ack != 42 || got.DstPort != 4000 {
			t.Errorf("%+v", got)
		}
	}
	for _, parts := range [][]gopacket.SerializableLayer{
		{ipHeader("192.0.2.11", "203.0.113.9", protocolUDP), &layers.UDP{DstPort: 123}, gopacket.Payload("odd")},
		{ipHeader("192.0.2.11", "203.0.113.9", protocolICMP), ping(1)},
	} {
		m1.send(routerMAC[:], parts...)
		if got := reply[*layers.ICMPv4](m1); got.TypeCode.Type() != layers.ICMPv4TypeDestinationUnreachable {
			t.Errorf("%+v", got)
		}
	}
	want := []string{"m1 tried 203.0.113.9:443 (tcp)", "m1 tried 203.0.113.9:123 (udp)", "m1 pinged 203.0.113.9"}
	for _, text := range want {
		if got := <-heard; got.String() != text {
			t.Errorf("heard %q, want %q", got, text)
		}
	}
	wantAttempts(t, n, want...)
	if first := n.Attempts()[0]; first.Count != 3 || first.First.IsZero() {
		t.Errorf("%+v", first)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	n := start(t, site())
	_, err := n.Listen("192.0.2.1:80")
	must(t, err)
	listen := func(_ net.Listener, err error) error { return err }
	dial := func(network, address string) error { _, err := n.Dial(t.Context(), network, address); return err }
	adding := func(in Interface) error {
		_, err := newPlan(Config{Interfaces: append(site().Interfaces, in)})
		return err
	}
	for want, err := range map[string]error{
		"belongs to a guest":          listen(n.Listen("192.0.2.10:80")),
		"already in use":              listen(n.Listen("192.0.2.1:80")),
		"sends nothing for 127.0.0.1": listen(n.Listen("127.0.0.1:80")),
		"want a host and a port":      listen(n.Listen("192.0.2.1:0")),
		"want a loopback address":     listen(n.Expose("0.0.0.0:0", "m1:22")),
		"needs a target":              listen(n.Balance("192.0.2.2:80")),
		"w2 has no address yet":       dial("tcp", "w2:22"),
		"m1 is not running":           dial("tcp", "m1:22"),
		"not a guest's address":       dial("tcp", "203.0.113.9:22"),
		"udp: unsupported":            dial("udp", "m1:53"),
		"m1 has the MAC address":      adding(Interface{Guest: "x", MACs: []string{"52-54-00-00-00-01"}}),
		"m1 has the address":          adding(Interface{Guest: "x", Addresses: prefixes("192.0.2.11/24")}),
		"not a MAC address":           adding(Interface{MACs: []string{"eth0"}}),
		"not a VLAN ID":               adding(Interface{VLAN: 4095}),
		"DHCPv6":                      adding(Interface{DHCP: true, Addresses: prefixes("2001:db8::9/64")}),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v lacks %q", err, want)
		}
	}
	n.Close()
	if _, err := n.Attach("m1"); !errors.Is(err, errClosed) {
		t.Errorf("Attach after Close: %v", err)
	}
}
