package vnet

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

const (
	stackNIC = 1
	stackMTU = 1500
	// stackQueue is how many packets may wait between the stack and the switch.
	stackQueue = 16 << 10
	// maxHandshakes is how many connections the guests may be opening at once.
	maxHandshakes = 1024
)

// tcpStack is gVisor's TCP/IP stack, which holds our end of each TCP connection with a guest. It runs in this process
// and has no socket: its only link is a queue to the switch, so it cannot reach anything but the guests.
type tcpStack struct {
	*stack.Stack
	link *channel.Endpoint
}

// newTCPStack returns a stack that receives at any address, and sends from any. It calls accept, in a goroutine of
// its own, for each connection that a guest opens.
func newTCPStack(accept func(*tcp.ForwarderRequest)) (tcpStack, error) {
	s := tcpStack{link: channel.New(stackQueue, stackMTU, ""), Stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})}
	s.link.LinkEPCapabilities = stack.CapabilityRXChecksumOffload // A local socket does not damage frames.
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(s.Stack, 0, maxHandshakes, accept).HandlePacket)
	s.SetRouteTable([]tcpip.Route{
		{Destination: header.IPv4EmptySubnet, NIC: stackNIC},
		{Destination: header.IPv6EmptySubnet, NIC: stackNIC},
	})
	for _, err := range []tcpip.Error{
		s.CreateNIC(stackNIC, s.link),
		s.SetPromiscuousMode(stackNIC, true),
		s.SetSpoofing(stackNIC, true),
		// A guest cannot use a port again while our end is in TIME-WAIT, which lasts a minute by default.
		s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPTimeWaitTimeoutOption(time.Second))),
	} {
		if err != nil {
			s.Destroy()
			return s, fmt.Errorf("starting the virtual network's TCP stack: %s", err)
		}
	}
	return s, nil
}

// handleTCP passes a guest's packet to the stack.
func (n *Network) handleTCP(from sender, p packet) {
	n.tcpPeers[p.src] = from
	copied := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(p.raw)})
	defer copied.DecRef()
	n.stack.link.InjectInbound(tcpip.NetworkProtocolNumber(etherTypeOf(p.dst)), copied)
}

// runStack passes the stack's packets to the guests until the network ends, and then resets every connection.
// It takes the lock.
func (n *Network) runStack() {
	// Destroy would also wait for a handshake that begins just now, which takes two minutes to give up.
	defer n.stack.Close()
	for {
		p := n.stack.link.ReadContext(n.ctx)
		if p == nil {
			return
		}
		to, data := fromStackAddress(p.Network().DestinationAddress()), p.ToView()
		isDial := p.TransportProtocolNumber == tcp.ProtocolNumber &&
			header.TCP(p.TransportHeader().Slice()).Flags() == header.TCPFlagSyn
		n.locked(func() {
			if peer, ok := n.tcpPeers[to]; ok {
				n.sendFrame(peer.station, etherTypeOf(to), data.AsSlice())
			}
			if isDial { // The address may have moved to another guest, which then gets the next SYN.
				n.solicit(to)
			}
		})
		data.Release()
		p.DecRef()
	}
}

// resetConnections ends the TCP connections through a port, so that our ends do not wait for a guest that is gone.
func (n *Network) resetConnections(p *port) {
	for _, registered := range n.stack.RegisteredEndpoints() {
		endpoint := registered.(*tcp.Endpoint)
		guest := fromStackAddress(endpoint.Info().(*stack.TransportEndpointInfo).ID.RemoteAddress)
		if n.stations[n.tcpPeers[guest].station] == p {
			endpoint.Abort()
		}
	}
}

// accept gives a guest's new connection to the listener at its destination. Without a listener the attempt is
// recorded, and is refused unless it may go out to the internet. It takes the lock.
func (n *Network) accept(request *tcp.ForwarderRequest) {
	id := request.ID()
	to := netip.AddrPortFrom(fromStackAddress(id.LocalAddress), id.LocalPort)
	n.mu.Lock()
	l, leadsOut := n.listeners[to], n.leadsOut(to.Addr())
	if from, attached := n.tcpPeers[fromStackAddress(id.RemoteAddress)]; attached && l == nil {
		n.record(from.guest, "tcp", to.Addr().String(), to.Port())
	}
	n.mu.Unlock()
	switch {
	case l != nil:
		l.enqueue(request)
	case leadsOut:
		n.connectOut(request, to)
	default:
		refuse(request)
	}
}

// refuse answers a guest's SYN with a reset.
func refuse(request *tcp.ForwarderRequest) { request.Complete(true) }

// handshake completes a connection that a guest has opened. It reports false if the guest gave up.
func handshake(request *tcp.ForwarderRequest) (net.Conn, bool) {
	id := request.ID()
	var events waiter.Queue
	endpoint, err := request.CreateEndpoint(&events)
	request.Complete(err != nil)
	if err != nil {
		return nil, false
	}
	return conn{gonet.NewTCPConn(&events, endpoint), netip.AddrPortFrom(fromStackAddress(id.RemoteAddress), id.RemotePort)}, true
}

// conn is our end of a connection. It remembers the guest's address, for which gonet returns nil after a reset.
type conn struct {
	*gonet.TCPConn
	guest netip.AddrPort
}

func (c conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.guest) }

func fromStackAddress(addr tcpip.Address) netip.Addr { return addressFrom(addr.AsSlice()) }

func toStackAddress(at netip.AddrPort) tcpip.FullAddress {
	return tcpip.FullAddress{NIC: stackNIC, Addr: tcpip.AddrFromSlice(at.Addr().AsSlice()), Port: at.Port()}
}
