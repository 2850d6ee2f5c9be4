package vnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

// Expose opens a port at a loopback address of this machine, such as
// 127.0.0.1:0, that leads to whichever of the targets answers. Targets are as
// for Dial. The listener is for Addr and Close only.
func (n *Network) Expose(address string, targets ...string) (net.Listener, error) {
	if at, err := netip.ParseAddrPort(address); err != nil || !at.Addr().IsLoopback() {
		return nil, fmt.Errorf("exposing a guest at %s: want a loopback address and a port", address)
	}
	return n.relay(func() (net.Listener, error) { return net.Listen("tcp", address) }, targets)
}

// Balance is a load balancer for guests. It listens on the virtual network as Listen does, and passes each connection
// to whichever of the targets answers.
func (n *Network) Balance(address string, targets ...string) (net.Listener, error) {
	return n.relay(func() (net.Listener, error) { return n.Listen(address) }, targets)
}

func (n *Network) relay(listen func() (net.Listener, error), targets []string) (net.Listener, error) {
	if len(targets) == 0 {
		return nil, errors.New("a relay needs a target")
	}
	for _, target := range targets {
		if _, _, err := splitAddress(target); err != nil {
			return nil, fmt.Errorf("relaying to %s: %w", target, err)
		}
	}
	l, err := listen()
	if err != nil {
		return nil, err
	}
	var last atomic.Int64 // The target that answered last is tried first.
	n.workers.Go(func() {
		defer context.AfterFunc(n.ctx, func() { l.Close() })()
		for {
			client, err := l.Accept()
			if err != nil {
				l.Close()
				return
			}
			go n.relayOne(client, targets, &last)
		}
	})
	return l, nil
}

func (n *Network) relayOne(client net.Conn, targets []string, last *atomic.Int64) {
	first := int(last.Load())
	for i := range targets {
		i = (first + i) % len(targets)
		if server, err := n.Dial(n.ctx, "tcp", targets[i]); err == nil {
			last.Store(int64(i))
			Join(n.ctx, client, server)
			return
		}
	}
	client.Close()
}

// Join copies between two TCP connections until both directions have ended, and closes them.
func Join(ctx context.Context, a, b net.Conn) {
	closeBoth := func() { a.Close(); b.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	copyAll := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || to.(interface{ CloseWrite() error }).CloseWrite() != nil {
			closeBoth()
		}
	}
	var both sync.WaitGroup
	both.Go(func() { copyAll(a, b) })
	copyAll(b, a)
	both.Wait()
}
