// Package vnet is a private Ethernet for QEMU guests. It needs no privileges,
// and leads nowhere unless Config.Internet is set.
//
// A switch joins the guests. A router on it stands in for the rest of their
// site: gateways, DHCP, DNS, and the TCP servers that the caller runs. What
// else guests try to reach is refused and recorded.
//
// This package is for imgforge's own commands, and may change in any release.
package vnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
)

// Config describes the site.
type Config struct {
	// Interfaces lists each guest's main interface before its others. A guest
	// that has none gets a lease from a pool.
	Interfaces []Interface
	// Shared are addresses that guests pass among themselves, such as a VIP.
	Shared []netip.Addr
	// Internet lets the guests out: TCP, UDP and DNS queries that nothing here answers are passed on through this
	// process's own sockets. They are still recorded as attempts.
	Internet bool
	// OnAttempt and OnLease are called once for each new attempt and lease. The calls come in order, one at a time,
	// and must not call Close.
	OnAttempt func(Attempt)
	OnLease   func(Lease)
}

// Interface is what a guest expects of one card, bond or VLAN.
type Interface struct {
	Guest string
	MACs  []string // if empty, any of the guest's cards
	VLAN  int
	// Addresses are static, or are reservations if DHCP is set. In both cases DHCP offers the first IPv4 address,
	// because firmware has no other way to get one.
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
	stack   tcpStack

	// mu guards the fields below. It is held while a frame is handled, so nothing may block under it. An unexported
	// method expects the caller to hold it, unless its comment says that it takes the lock.
	mu sync.Mutex
	*plan
	ports      map[*port]bool
	stations   map[station]*port
	neighbours map[netip.Addr]sender
	unresolved map[netip.Addr]*unresolvedAddress
	leases     []*lease
	bootURLs   map[string]string // by guest; the key "" holds the default
	loader     []byte            // iPXE for UEFI
	names      map[string][]netip.Addr
	listeners  map[netip.AddrPort]*listener
	tcpPeers   map[netip.Addr]sender // the card that last used each address, to which the stack's packets go
	udpSockets map[ends]*net.UDPConn // to the internet
	journal    journal
}

// Start starts a network, which runs until Close is called or ctx is done.
func Start(ctx context.Context, config Config) (*Network, error) {
	plan, err := newPlan(config)
	if err != nil {
		return nil, err
	}
	n := &Network{
		config: config, plan: plan, bootURLs: map[string]string{},
		ports: map[*port]bool{}, stations: map[station]*port{},
		neighbours: map[netip.Addr]sender{}, unresolved: map[netip.Addr]*unresolvedAddress{},
		names: map[string][]netip.Addr{}, listeners: map[netip.AddrPort]*listener{},
		tcpPeers: map[netip.Addr]sender{}, udpSockets: map[ends]*net.UDPConn{},
		journal: journal{index: map[Attempt]int{}, wake: make(chan struct{}, 1)},
	}
	n.stack, err = newTCPStack(n.accept)
	if err != nil {
		return nil, err
	}
	n.ctx, n.stop = context.WithCancelCause(ctx)
	n.workers.Go(n.runStack)
	n.workers.Go(n.runCallbacks)
	return n, nil
}

// Close unplugs the guests, closes the listeners and resets the connections. It returns once the last call of
// OnAttempt or OnLease has returned.
func (n *Network) Close() {
	n.stop(errClosed)
	n.workers.Wait()
}

func (n *Network) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}
