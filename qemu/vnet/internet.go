package vnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	outsideLimit = 30 * time.Second
	udpIdleLimit = time.Minute
)

// leadsOut reports whether packets for addr leave this machine. Its loopback
// and link-local addresses, and the guests' own subnets, never do.
func (n *Network) leadsOut(addr netip.Addr) bool {
	return n.config.Internet && addr.IsGlobalUnicast() && !addr.Is4In6() && !n.ours[addr] && n.subnetOf(addr) == nil
}

// connectOut answers the guest only once the real server has. It takes the lock.
func (n *Network) connectOut(f *flow) {
	dialer := net.Dialer{Timeout: outsideLimit}
	server, err := dialer.DialContext(n.ctx, "tcp", f.ours.String())
	if err != nil {
		n.refuse(f)
		return
	}
	client, err := n.open(n.ctx, f)
	if err != nil {
		server.Close()
		n.refuse(f)
		return
	}
	join(n.ctx, client, server)
}

// exchange is a guest's UDP conversation with the outside.
type exchange struct{ *net.UDPConn }

func (n *Network) sendOut(from sender, e ends, data []byte) {
	x := n.exchanges[e]
	if x == nil {
		socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(e.ours))
		if err != nil {
			return
		}
		x = &exchange{socket}
		n.exchanges[e] = x
		go n.bringBack(from, e, x)
	}
	// Errors are losses, which UDP allows. The deadline bounds the wait under the lock.
	_ = x.SetReadDeadline(time.Now().Add(udpIdleLimit))
	_ = x.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = x.Write(data)
}

// bringBack passes on replies until the guest falls silent. It takes the lock.
func (n *Network) bringBack(to sender, e ends, x *exchange) {
	defer x.Close()
	defer n.locked(func() { delete(n.exchanges, e) })
	defer context.AfterFunc(n.ctx, func() { x.Close() })()
	buffer := make([]byte, 65535-40-udpHeader)
	for {
		size, err := x.Read(buffer)
		if err != nil {
			return
		}
		n.locked(func() { n.sendPacket(to.station, e.datagram(buffer[:size])) })
	}
}

// lookUpOutside answers with this machine's resolver, which knows only
// addresses: other types of record come back empty. It takes the lock.
func (n *Network) lookUpOutside(q query) {
	ctx, cancel := context.WithTimeout(n.ctx, outsideLimit)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", q.question.Name.String())
	code := dnsmessage.RCodeSuccess
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		code = dnsmessage.RCodeNameError
	} else if err != nil {
		code = dnsmessage.RCodeServerFailure
	}
	for i, addr := range addresses {
		addresses[i] = addr.Unmap()
	}
	n.locked(func() { n.respond(q, code, addresses) })
}
