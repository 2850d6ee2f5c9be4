package boottest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/imgforge/imgforge/qemu/vnet"
)

// relayLog counts the connections that reached a relay, which the network takes for answered.
type relayLog struct {
	mu       sync.Mutex
	attempts []vnet.Attempt
}

func (l *relayLog) add(a vnet.Attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.attempts,
		func(b vnet.Attempt) bool { return a.Guest == b.Guest && a.Host == b.Host && a.Port == b.Port })
	if i < 0 {
		i, l.attempts = len(l.attempts), append(l.attempts, a)
	}
	l.attempts[i].Count++
}

func (l *relayLog) all() []vnet.Attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.attempts)
}

// relayMirrors lets the nodes with `payload: download` reach the project's mirrors.
// One on the host's loopback gets another address, as a guest's loopback is its own.
func (c *Cluster) relayMirrors() error {
	c.standIns = map[string]string{}
	for i, target := range c.site.mirrors {
		address := target
		host, port, _ := net.SplitHostPort(target)
		if isLoopback(host) {
			address = net.JoinHostPort(fmt.Sprintf("mirror%d.imgforge.test", i), port)
		}
		listener, err := c.network.Listen(address)
		if err != nil {
			return err
		}
		if address != target {
			c.standIns[target] = listener.Addr().String()
			c.notef("notice: the mirror %s is on loopback, so the test's configs name it as %s", target, listener.Addr())
		}
		c.notef("notice: for `payload: download`, the test relays to %s", target)
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return // the network has ended
				}
				go c.relay(conn, target)
			}
		}()
	}
	return nil
}

func (c *Cluster) relay(guest net.Conn, target string) {
	defer guest.Close()
	m := c.machineAt(addressOf(guest.RemoteAddr()))
	if m == nil {
		return
	}
	host, portText, _ := net.SplitHostPort(target)
	port, _ := strconv.Atoi(portText)
	attempt := vnet.Attempt{Guest: m.name, Protocol: "tcp", Host: host, Port: port}
	c.relays.add(attempt)
	if !m.downloads() {
		c.attempted(attempt)
		return
	}
	mirror, err := new(net.Dialer).DialContext(c.ctx, "tcp", target)
	if err != nil {
		if c.ctx.Err() == nil { // the node may have another mirror to try
			c.notef("notice: cannot relay for %s: %v", m.name, err)
		}
		return
	}
	defer mirror.Close()
	defer context.AfterFunc(c.ctx, func() { mirror.Close() })()
	go func() {
		_, _ = io.Copy(mirror, guest) // either side's trouble shows in the guest
		_ = mirror.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(guest, mirror)
}

func (c *Cluster) machineAt(address netip.Addr) *machine {
	for _, m := range c.machines {
		if leased, _ := c.network.Address(m.name); leased == address {
			return m
		}
		for _, in := range m.interfaces {
			if slices.ContainsFunc(in.Addresses, func(a netip.Prefix) bool { return a.Addr() == address }) {
				return m
			}
		}
	}
	return nil
}

// standInFor returns a function that gives the URL at which guests reach a mirror.
func standInFor(standIns map[string]string) func(mirror string) string {
	return func(mirror string) string {
		u, err := url.Parse(mirror)
		if err != nil || standIns[hostAndPort(u)] == "" {
			return mirror
		}
		u.Host = standIns[hostAndPort(u)]
		return u.String()
	}
}
