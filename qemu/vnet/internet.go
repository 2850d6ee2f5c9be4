package vnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

const (
	internetTimeout = 30 * time.Second
	udpIdleTimeout  = time.Minute
)

// leadsOut reports whether packets for addr leave this machine. Its loopback
// and link-local addresses, and the guests' own subnets, never do.
func (n *Network) leadsOut(addr netip.Addr) bool {
	return n.config.Internet && addr.IsGlobalUnicast() && !addr.Is4In6() && !n.ours[addr] && n.subnetOf(addr) == nil
}

// connectOut joins a guest's connection to a server on the internet. It answers the guest only once the server has.
func (n *Network) connectOut(request *tcp.ForwarderRequest, to netip.AddrPort) {
	dialer := net.Dialer{Timeout: internetTimeout}
	server, err := dialer.DialContext(n.ctx, "tcp", to.String())
	if err != nil {
		refuse(request)
		return
	}
	defer server.Close()
	if client, ok := handshake(request); ok {
		Join(n.ctx, client, server)
	}
}

// sendOut passes a guest's datagram to the internet, through one socket for each conversation.
func (n *Network) sendOut(from sender, e ends, data []byte) {
	socket := n.udpSockets[e]
	if socket == nil {
		var err error
		socket, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(e.ours))
		if err != nil {
			return
		}
		n.udpSockets[e] = socket
		go n.relayReplies(from, e, socket)
	}
	// An error only loses the datagram, which UDP allows. The write deadline bounds the wait under the lock.
	_ = socket.SetReadDeadline(time.Now().Add(udpIdleTimeout))
	_ = socket.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = socket.Write(data)
}

// relayReplies passes on replies until the guest falls silent. It takes the lock.
func (n *Network) relayReplies(to sender, e ends, socket *net.UDPConn) {
	defer socket.Close()
	defer n.locked(func() { delete(n.udpSockets, e) })
	defer context.AfterFunc(n.ctx, func() { socket.Close() })()
	buffer := make([]byte, 65535-40-udpHeader)
	for {
		size, err := socket.Read(buffer)
		if err != nil {
			return
		}
		n.locked(func() { n.sendPacket(to.station, e.datagram(buffer[:size])) })
	}
}

// lookUpOutside answers with this machine's resolver, which knows only
// addresses: other types of record come back empty. It takes the lock.
func (n *Network) lookUpOutside(q query) {
	ctx, cancel := context.WithTimeout(n.ctx, internetTimeout)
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
