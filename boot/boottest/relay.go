package boottest

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/imgforge/imgforge/qemu/vnet"
)

// relayLog counts the connections that reached a relay. The network does not record those, as a listener answered
// them.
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

// mirrorRelay lets the nodes with `payload: download` reach the project's mirrors.
type mirrorRelay struct {
	env
	lan      *vnet.Network
	machines []machineSpec
	log      *relayLog
	// onRefused is called when any other node connects.
	onRefused func(vnet.Attempt)
}

// listen answers at each mirror's address. A mirror on the host's loopback gets another address, because a guest has
// a loopback of its own. The result maps those mirrors to their new addresses.
func (r mirrorRelay) listen(mirrors []string) (map[string]string, error) {
	guestAddresses := map[string]string{}
	for i, target := range mirrors {
		address := target
		host, port, _ := net.SplitHostPort(target)
		if isLoopback(host) {
			address = net.JoinHostPort(fmt.Sprintf("mirror%d.imgforge.test", i), port)
		}
		listener, err := r.lan.Listen(address)
		if err != nil {
			return nil, err
		}
		if address != target {
			guestAddresses[target] = listener.Addr().String()
			r.notef("notice: the mirror %s is on loopback, so the test's configs name it as %s", target, listener.Addr())
		}
		r.notef("notice: for `payload: download`, the test relays to %s", target)
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return // The network has ended.
				}
				go r.relay(conn, target)
			}
		}()
	}
	return guestAddresses, nil
}

func (r mirrorRelay) relay(guest net.Conn, target string) {
	defer guest.Close()
	m, found := r.machineAt(addressOf(guest.RemoteAddr()))
	if !found {
		return
	}
	host, portText, _ := net.SplitHostPort(target)
	port, _ := strconv.Atoi(portText)
	attempt := vnet.Attempt{Guest: m.name, Protocol: "tcp", Host: host, Port: port}
	r.log.add(attempt)
	if !m.downloads() {
		r.onRefused(attempt)
		return
	}
	mirror, err := new(net.Dialer).DialContext(r.ctx, "tcp", target)
	if err != nil {
		if r.ctx.Err() == nil { // This is only a notice, as the node may have another mirror to try.
			r.notef("notice: cannot relay for %s: %v", m.name, err)
		}
		return
	}
	vnet.Join(r.ctx, guest, mirror)
}

func (r mirrorRelay) machineAt(address netip.Addr) (machineSpec, bool) {
	for _, m := range r.machines {
		if leased, _ := r.lan.Address(m.name); leased == address {
			return m, true
		}
		for _, in := range m.interfaces {
			if slices.ContainsFunc(in.Addresses, func(a netip.Prefix) bool { return a.Addr() == address }) {
				return m, true
			}
		}
	}
	return machineSpec{}, false
}

// mirrorForGuests returns a function that gives the URL at which guests reach a mirror.
func mirrorForGuests(guestAddresses map[string]string) func(mirror string) string {
	return func(mirror string) string {
		u, err := url.Parse(mirror)
		if err != nil || guestAddresses[hostAndPort(u)] == "" {
			return mirror
		}
		u.Host = guestAddresses[hostAndPort(u)]
		return u.String()
	}
}
