// Package vnet is a private Ethernet for QEMU guests. It needs no privileges,
// and leads nowhere unless Config.Internet is set.
//
// A switch joins the guests. A router on it stands in for the rest of their
// site: gateways, DHCP, DNS, and the TCP servers that the caller runs. What
// else guests try to reach is refused and recorded.
package vnet

import (
	"context"
	"errors"
	"net/netip"
	"sync"
)

// Config describes the site.
type Config struct {
	// Arch says which QEMU is installed: x86_64 (default) or aarch64.
	Arch string
	// Interfaces lists each guest's main interface before its others. A guest
	// that has none gets a lease from a pool.
	Interfaces []Interface
	// Shared are addresses that guests pass among themselves, such as a VIP.
	Shared []netip.Addr
	// Internet passes on TCP, UDP and address look-ups that nothing here
	// answers, as this process's own. They are still recorded.
	Internet bool
	// OnAttempt and OnLease hear of each the first time. They are called in
	// order, one at a time, and must not call Close.
	OnAttempt func(Attempt)
	OnLease   func(Lease)
}

// Interface is what a guest expects of one card, bond or VLAN.
type Interface struct {
	Guest string
	MACs  []string // none stands for any of the guest's cards
	VLAN  int
	// Addresses are static, or reserved if DHCP is set. Either way DHCP offers
	// the first IPv4 one, as firmware knows no other way to get it.
	Addresses []netip.Prefix
	DHCP      bool
	// The network answers at those Gateways and DNS servers that are not guests.
	Gateways, DNS []netip.Addr
}

var errClosed = errors.New("the virtual network is closed")

// Network is a running network. Its methods may be called at the same time.
type Network struct {
	config  Config
	ctx     context.Context
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	stack   *stack

	// mu guards the rest. It is held while a frame is handled, so nothing may
	// block under it. Unexported methods expect it held unless they take it.
	mu sync.Mutex
	*plan
	ports      map[*port]bool
	stations   map[station]*port
	neighbours map[netip.Addr]sender
	questions  map[netip.Addr]*question
	leases     []*lease
	bootURLs   map[string]string // by guest; "" is for the rest
	loader     []byte            // iPXE for UEFI
	names      map[string][]netip.Addr
	listeners  map[netip.AddrPort]*listener
	flows      map[ends]*flow
	stackPorts map[uint16]*flow
	exchanges  map[ends]*exchange
	journal    journal
}

// Start starts a network, which runs until Close is called or ctx is done.
func Start(ctx context.Context, config Config) (*Network, error) {
	n, err := newNetwork(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := n.startStack(); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// newNetwork returns a network that lacks only its TCP stack.
func newNetwork(ctx context.Context, config Config) (*Network, error) {
	plan, err := newPlan(config)
	if err != nil {
		return nil, err
	}
	n := &Network{
		config: config, plan: plan, bootURLs: map[string]string{},
		ports: map[*port]bool{}, stations: map[station]*port{},
		neighbours: map[netip.Addr]sender{}, questions: map[netip.Addr]*question{},
		names: map[string][]netip.Addr{}, listeners: map[netip.AddrPort]*listener{},
		flows: map[ends]*flow{}, stackPorts: map[uint16]*flow{}, exchanges: map[ends]*exchange{},
		journal: journal{index: map[Attempt]int{}, wake: make(chan struct{}, 1)},
	}
	n.ctx, n.stop = context.WithCancelCause(ctx)
	n.workers.Go(n.notify)
	return n, nil
}

// Close unplugs the guests and closes the listeners. It returns once the
// network's QEMU is gone and the last of Config's functions has returned.
func (n *Network) Close() {
	n.stop(errClosed)
	n.workers.Wait()
}

// Done is closed when the network ends.
func (n *Network) Done() <-chan struct{} { return n.ctx.Done() }

// Err says why the network ended, and is nil while it runs.
func (n *Network) Err() error { return context.Cause(n.ctx) }

func (n *Network) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}
