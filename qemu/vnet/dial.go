package vnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
)

const (
	dialTimeout = 10 * time.Second
	// neighbourTimeout is how long Dial waits for an answer to ARP or neighbour discovery.
	neighbourTimeout  = 3 * time.Second
	neighbourInterval = 50 * time.Millisecond
)

// Dial connects to a guest's TCP port at HOST:PORT, from our address on its
// subnet. HOST is a guest's name, a name in DNS, or an address. It gives up
// after ten seconds at most.
func (n *Network) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := n.dial(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s on the virtual network: %w", address, err)
	}
	return c, nil
}

func (n *Network) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !strings.HasPrefix(network, "tcp") {
		return nil, fmt.Errorf("%s: %w", network, errors.ErrUnsupported)
	}
	if err := context.Cause(n.ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, os.ErrDeadlineExceeded)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	e, err := n.endsFor(address)
	if err != nil {
		return nil, err
	}
	if err := n.awaitNeighbour(ctx, e.guest.Addr()); err != nil {
		return nil, err
	}
	family := tcpip.NetworkProtocolNumber(etherTypeOf(e.guest.Addr()))
	c, err := gonet.DialTCPWithBind(ctx, n.stack.Stack, toStackAddress(e.ours), toStackAddress(e.guest), family)
	_, wasReset := errors.AsType[*net.OpError](err) // gonet's errors have no errno
	switch {
	case wasReset:
		return nil, syscall.ECONNREFUSED
	case err != nil:
		return nil, cmp.Or(context.Cause(ctx), err)
	case c.RemoteAddr() == nil: // The guest was unplugged during the handshake.
		c.Close()
		return nil, syscall.EHOSTUNREACH
	}
	return conn{c, e.guest}, nil
}

// endsFor returns the two ends of a connection to HOST:PORT. Our port is 0, so that the stack chooses it. It takes the
// lock.
func (n *Network) endsFor(address string) (ends, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return ends{}, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	addr, ok := n.addressOf(host)
	if known := n.known(host); !ok && known != nil {
		addr = known[0]
	}
	switch s, guest := n.subnetOf(addr), n.guests[addr]; {
	case !addr.IsValid():
		return ends{}, fmt.Errorf("%s has no address yet", host)
	case s == nil || n.ours[addr]:
		return ends{}, fmt.Errorf("%s is not a guest's address", addr)
	case !s.router.IsValid():
		return ends{}, fmt.Errorf("%s has no free address to connect from", s.prefix)
	case guest != "" && !n.attached(guest):
		return ends{}, fmt.Errorf("%s is not running: %w", guest, syscall.EHOSTUNREACH)
	default:
		return ends{netip.AddrPortFrom(addr, port), netip.AddrPortFrom(s.router, 0)}, nil
	}
}

// awaitNeighbour waits until some guest says that it has addr, and asks once a second. It takes the lock.
func (n *Network) awaitNeighbour(ctx context.Context, addr netip.Addr) error {
	ctx, cancel := context.WithTimeoutCause(ctx, neighbourTimeout, syscall.EHOSTUNREACH)
	defer cancel()
	for round, found := 0, false; ; round++ {
		n.locked(func() {
			_, found = n.neighbours[addr]
			if !found && round%int(time.Second/neighbourInterval) == 0 {
				n.solicit(addr)
			}
		})
		if found {
			return nil
		}
		select {
		case <-time.After(neighbourInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
