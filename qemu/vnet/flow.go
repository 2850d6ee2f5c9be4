package vnet

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// linger outlasts the stack's TIME-WAIT, so that a port never names two connections.
const linger = 15 * time.Second

// flow joins a guest's TCP connection to one of the stack's, by rewriting
// addresses and ports. The stack only ever opens connections. So when the guest
// opens too, each side gets the other's SYN as a SYN-ACK, and from then on
// their sequence numbers agree.
type flow struct {
	ends
	peer sender
	port uint16 // the stack's name for it

	guestSYN segment // nil if we called the guest
	stackSYN segment
	expected uint32 // the sequence number that the stack wants next

	guestDone, stackDone, over bool

	opened   chan struct{} // closed with the stack's SYN
	answered chan error    // a called guest's first word
}

func newFlow(e ends, peer sender) *flow {
	return &flow{ends: e, peer: peer, opened: make(chan struct{}), answered: make(chan error, 1)}
}

// conn is the caller's end of a flow.
type conn struct {
	*net.TCPConn
	ends ends
}

func (c conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.ends.ours) }
func (c conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.ends.guest) }

// open has the stack begin its side of a flow. It takes the lock.
func (n *Network) open(ctx context.Context, f *flow) (net.Conn, error) {
	select {
	case n.stack.turn <- struct{}{}:
		defer func() { <-n.stack.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	socket, err := n.stack.connect(ctx, func(port uint16) (ok bool) {
		n.locked(func() { ok = n.reserve(f, port) })
		return ok
	})
	if err != nil {
		return nil, err
	}
	select {
	case <-f.opened:
		return conn{socket, f.ends}, nil
	case <-ctx.Done():
		socket.Close()
		return nil, context.Cause(ctx)
	}
}

func (n *Network) reserve(f *flow, port uint16) bool {
	if n.stackPorts[port] != nil {
		return false
	}
	if f.guestSYN == nil {
		e := ends{f.guest, netip.AddrPortFrom(f.ours.Addr(), port)}
		if n.flows[e] != nil {
			return false
		}
		f.ends, n.flows[e] = e, f
	}
	f.port, n.stackPorts[port] = port, f
	if f.over { // the guest gave up while the flow awaited its turn
		n.release(f)
	}
	return true
}

func (n *Network) handleTCP(from sender, p packet) {
	s := segment(p.payload)
	if !s.valid() {
		return
	}
	e := p.ends()
	f := n.flows[e]
	switch {
	case s.opens() && f != nil && f.guestSYN != nil && f.guestSYN.seq() == s.seq():
		if f.stackSYN != nil {
			n.toGuest(f, f.stackSYN.answering(s))
		}
	case s.opens():
		if f != nil {
			n.abort(f)
		}
		n.admit(from, e, s)
	case f != nil && f.stackSYN != nil:
		f.peer = from
		n.fromGuest(f, s)
	case !s.has(flagRST):
		n.sendPacket(from.station, e.packet(protocolTCP, s.refusal()))
	case f != nil:
		n.abort(f)
	}
}

// admit handles the SYN of a new connection.
func (n *Network) admit(from sender, e ends, syn segment) {
	f := newFlow(e, from)
	f.guestSYN = slices.Clone(syn)
	if l := n.listeners[e.ours]; l != nil {
		n.flows[e] = f
		go l.take(f)
		return
	}
	n.record(from.guest, "tcp", e.ours.Addr().String(), e.ours.Port())
	if n.leadsOut(e.ours.Addr()) {
		n.flows[e] = f
		go n.connectOut(f)
		return
	}
	n.toGuest(f, syn.refusal())
}

func (n *Network) fromGuest(f *flow, s segment) {
	n.stack.sendSegment(f.port, s)
	switch {
	case s.has(flagRST):
		f.answer(syscall.ECONNREFUSED)
		n.end(f)
	case s.has(flagSYN):
		f.answer(nil)
	case s.has(flagFIN):
		n.finish(f, &f.guestDone)
	}
}

func (n *Network) fromStack(b []byte) {
	frame, _ := parseFrame(b)
	p, ok := parsePacket(frame)
	s := segment(p.payload)
	if !ok || p.protocol != protocolTCP || !s.valid() {
		return
	}
	port := be.Uint16(s)
	f := n.stackPorts[port]
	if f != nil && s.opens() && f.stackSYN == nil {
		f.stackSYN = slices.Clone(s)
		close(f.opened)
	}
	switch {
	case f == nil || f.over: // which includes other programs that find the door
		if !s.has(flagRST) {
			n.stack.sendSegment(port, s.refusal())
		}
	case s.opens() && f.guestSYN != nil:
		f.expected = f.guestSYN.seq() + 1
		n.stack.sendSegment(port, f.guestSYN.answering(s))
		n.toGuest(f, s.answering(f.guestSYN))
	default:
		f.expected = s.ack()
		n.toGuest(f, s)
		if s.has(flagRST) {
			n.end(f)
		} else if s.has(flagFIN) {
			n.finish(f, &f.stackDone)
		}
	}
}

func (n *Network) toGuest(f *flow, s segment) {
	n.sendPacket(f.peer.station, f.packet(protocolTCP, s))
}

func (f *flow) answer(err error) {
	select {
	case f.answered <- err:
	default:
	}
}

// finish notes one side's FIN. After both, only acknowledgements and repeats follow.
func (n *Network) finish(f *flow, done *bool) {
	if *done {
		return
	}
	*done = true
	if f.guestDone && f.stackDone {
		time.AfterFunc(linger, func() { n.locked(func() { n.end(f) }) })
	}
}

// abort resets the stack's side of a flow, unless that has finished and may
// still hold data for a slow reader.
func (n *Network) abort(f *flow) {
	if finished := f.guestDone && f.stackDone; !finished && !f.over && f.stackSYN != nil {
		n.stack.sendSegment(f.port, reset(f.expected, f.stackSYN.seq()+1, flagRST|flagACK))
	}
	f.answer(syscall.EHOSTUNREACH)
	n.end(f)
}

// refuse turns away a guest whose SYN was admitted. It takes the lock.
func (n *Network) refuse(f *flow) {
	n.locked(func() {
		n.toGuest(f, f.guestSYN.refusal())
		n.abort(f)
	})
}

func (n *Network) end(f *flow) {
	if f.over {
		return
	}
	f.over = true
	if n.flows[f.ends] == f {
		delete(n.flows, f.ends)
	}
	if f.port != 0 {
		n.release(f)
	}
}

func (n *Network) release(f *flow) {
	time.AfterFunc(linger, func() { n.locked(func() { delete(n.stackPorts, f.port) }) })
}
