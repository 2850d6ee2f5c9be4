package vnet

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"

	"github.com/gopacket/gopacket/layers"
)

// routerMAC is the MAC address for every IP address at which the network itself answers.
var routerMAC = mac{0x52, 0x55, 'v', 'n', 'e', 't'}

// port is where one of a guest's cards is plugged in.
type port struct {
	*link
	guest string
}

// station is a MAC address on a VLAN.
type station struct {
	vlan uint16
	mac  mac
}

// sender is a station and the guest behind it.
type sender struct {
	station
	guest string
}

// Attach returns the socket for one of a guest's cards, for qemu.NIC.Socket.
// The caller closes it once QEMU has started. The card is unplugged when QEMU
// ends, and a guest that starts again is attached again.
func (n *Network) Attach(guest string) (*os.File, error) {
	if err := context.Cause(n.ctx); err != nil {
		return nil, err
	}
	link, theirs, err := newLink()
	if err != nil {
		return nil, fmt.Errorf("attaching %s to the virtual network: %w", guest, err)
	}
	p := &port{link, guest}
	n.locked(func() { n.ports[p] = true })
	go func() {
		link.run(n.ctx, func(b []byte) { n.locked(func() { n.receive(p, b) }) })
		n.locked(func() { n.unplug(p) })
	}()
	return theirs, nil
}

// unplug forgets a port, and all that was learnt through it.
func (n *Network) unplug(p *port) {
	delete(n.ports, p)
	n.resetConnections(p)
	isBehindPort := func(_ netip.Addr, s sender) bool { return n.stations[s.station] == p }
	maps.DeleteFunc(n.neighbours, isBehindPort)
	maps.DeleteFunc(n.tcpPeers, isBehindPort)
	maps.DeleteFunc(n.stations, func(_ station, at *port) bool { return at == p })
}

func (n *Network) attached(guest string) bool {
	for p := range n.ports {
		if p.guest == guest {
			return true
		}
	}
	return false
}

func (n *Network) receive(from *port, b []byte) {
	f, ok := parseFrame(b)
	// LACP, LLDP and their like end at the first switch.
	linkLocal := [5]byte(f.dst[:]) == [5]byte{0x01, 0x80, 0xc2} && f.dst[5] < 0x10
	if !ok || linkLocal || f.src.isGroup() || f.src == routerMAC {
		return
	}
	source := station{f.vlan, f.src}
	n.stations[source] = from
	if f.dst != routerMAC {
		n.deliver(from, station{f.vlan, f.dst}, b)
	}
	if f.dst == routerMAC || f.dst.isGroup() {
		n.route(sender{source, from.guest}, f)
	}
}

// deliver passes a frame to a station's port, or floods it. Nothing returns to
// the guest that it came from, so cards that a guest bonds or bridges make no loop.
func (n *Network) deliver(from *port, to station, b []byte) {
	known := n.stations[to]
	for p := range n.ports {
		if (known == nil || known == p) && (from == nil || from.guest != p.guest) {
			p.send(b)
		}
	}
}

func (n *Network) sendFrame(to station, kind layers.EthernetType, payload []byte) {
	n.deliver(nil, to, frame{to.mac, routerMAC, to.vlan, kind, payload}.bytes())
}

func (n *Network) sendPacket(to station, p packet) { n.sendFrame(to, etherTypeOf(p.dst), p.bytes()) }
