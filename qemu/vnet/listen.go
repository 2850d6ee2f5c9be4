package vnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

type listener struct {
	network   *Network
	addresses []netip.AddrPort
	conns     chan net.Conn
	ctx       context.Context
	cancel    context.CancelFunc
}

// Listen serves TCP to guests at HOST:PORT. HOST is any address that no guest
// has, or a name. A name that AddName has not set gets a free address of each
// family in use, and DNS answers for it.
func (n *Network) Listen(address string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	addresses, err := n.listenAddresses(address)
	if err != nil {
		return nil, fmt.Errorf("serving %s on the virtual network: %w", address, err)
	}
	l := &listener{network: n, addresses: addresses, conns: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(n.ctx)
	for _, at := range addresses {
		n.listeners[at], n.ours[at.Addr()] = l, true
	}
	return l, nil
}

// listenAddresses returns where a listener for HOST:PORT answers. It fails if one of those addresses is taken.
func (n *Network) listenAddresses(address string) (found []netip.AddrPort, err error) {
	if err := context.Cause(n.ctx); err != nil {
		return nil, err
	}
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	addresses := n.known(host)
	if addresses == nil {
		addresses = n.claimEachFamily()
		if addresses == nil {
			return nil, errors.New("no address is free")
		}
		n.names[canonical(host)] = addresses
	}
	for _, addr := range addresses {
		at := netip.AddrPortFrom(addr, port)
		switch {
		case !addr.IsGlobalUnicast() && !addr.IsLinkLocalUnicast():
			return nil, fmt.Errorf("a guest sends nothing for %s over its network", addr)
		case n.heldByGuest(addr):
			return nil, fmt.Errorf("%s belongs to a guest", addr)
		case n.listeners[at] != nil:
			return nil, syscall.EADDRINUSE
		}
		found = append(found, at)
	}
	return found, nil
}

// claimEachFamily takes a free IPv4 address, and an IPv6 one if the guests use IPv6. It prefers the guests' own
// subnets, which they reach without a gateway.
func (n *Network) claimEachFamily() (claimed []netip.Addr) {
	if !slices.ContainsFunc(n.subnets, func(s *subnet) bool { return s.router.Is4() && n.free(s).IsValid() }) {
		n.pool(0)
	}
	for _, family := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		if i := slices.IndexFunc(n.subnets, func(s *subnet) bool { return family(n.free(s)) }); i >= 0 {
			claimed = append(claimed, n.claim(n.subnets[i]))
		}
	}
	return claimed
}

// known returns the addresses that a host stands for, if it is an address or in DNS.
func (n *Network) known(host string) []netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap().WithZone("")}
	}
	return n.names[canonical(host)]
}

func splitAddress(address string) (host string, port uint16, err error) {
	host, portText, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || host == "" || number == 0 {
		return "", 0, errors.New("want a host and a port from 1 to 65535")
	}
	return host, uint16(number), nil
}

// enqueue completes a guest's connection, and holds it for Accept.
func (l *listener) enqueue(request *tcp.ForwarderRequest) {
	c, ok := handshake(request)
	if !ok {
		return
	}
	select {
	case l.conns <- c:
	case <-l.ctx.Done():
		c.Close()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.cancel()
	l.network.locked(func() {
		for _, at := range l.addresses {
			if l.network.listeners[at] == l {
				delete(l.network.listeners, at)
			}
		}
	})
	return nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addresses[0]) }
