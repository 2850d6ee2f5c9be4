package vnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	dialLimit = 10 * time.Second
	// A guest has findLimit to say that it has an address.
	findLimit    = 3 * time.Second
	findInterval = 50 * time.Millisecond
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
	if err := n.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dialLimit, os.ErrDeadlineExceeded)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	e, err := n.endsFor(address)
	if err != nil {
		return nil, err
	}
	peer, err := n.find(ctx, e.guest.Addr())
	if err != nil {
		return nil, err
	}
	f := newFlow(e, peer)
	c, err := n.open(ctx, f)
	if err == nil {
		err = n.awaitAnswer(ctx, f)
		if err == nil {
			return c, nil
		}
		c.Close()
	}
	n.locked(func() { n.abort(f) })
	return nil, err
}

// endsFor leaves our port to be chosen. It takes the lock.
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

// find waits for a guest to claim addr. It takes the lock.
func (n *Network) find(ctx context.Context, addr netip.Addr) (peer sender, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, findLimit, syscall.EHOSTUNREACH)
	defer cancel()
	for round, found := 0, false; ; round++ {
		n.locked(func() {
			peer, found = n.neighbours[addr]
			if !found && round%int(time.Second/findInterval) == 0 {
				n.solicit(addr)
			}
		})
		if found {
			return peer, nil
		}
		select {
		case <-time.After(findInterval):
		case <-ctx.Done():
			return peer, context.Cause(ctx)
		}
	}
}

// awaitAnswer repeats the SYN sooner than the stack would, and asks again who
// has the address, which may have moved. It takes the lock.
func (n *Network) awaitAnswer(ctx context.Context, f *flow) error {
	for {
		select {
		case err := <-f.answered:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Second):
		}
		n.locked(func() {
			if peer, ok := n.neighbours[f.guest.Addr()]; ok {
				f.peer = peer
			}
			n.solicit(f.guest.Addr())
			n.toGuest(f, slices.Clone(f.stackSYN))
		})
	}
}
