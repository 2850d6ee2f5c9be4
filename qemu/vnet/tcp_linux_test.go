//go:build real

package vnet

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestRealTCPInEveryDirection(t *testing.T) {
	n := start(t, site())
	m1, w1 := newKernel(t, n, "m1", m1Commands...), newKernel(t, n, "w1", w1Commands...)
	m1.echo(t, ":7")
	for _, address := range []string{"192.0.2.1:7", "192.0.2.5:7", "203.0.113.9:7", "[2001:db8::5]:7", "[2001:db8:ffff::9]:7"} {
		l, err := n.Listen(address)
		must(t, err)
		echo(t, l)
		echoes(t, 1<<20)(m1.dial("tcp", address))
	}
	for _, address := range []string{"192.0.2.11:7", "[2001:db8::11]:7"} {
		echoes(t, 1<<20)(w1.dial("tcp", address))
		echoes(t, 1<<20)(n.Dial(t.Context(), "tcp", address))
	}
	exposed, err := n.Expose("127.0.0.1:0", "m1:7")
	must(t, err)
	echoes(t, 1<<20)(net.Dial("tcp", exposed.Addr().String()))
	wantAttempts(t, n)
}

func TestRealGuestWithoutNeighbours(t *testing.T) {
	n := start(t,
		Config{Interfaces: []Interface{{Guest: "m1", Addresses: prefixes("192.0.2.11/32"), Gateways: addresses("172.31.1.1")}}})
	m1 := newKernel(t, n, "m1", "link set eth0 mtu 576", "address add 192.0.2.11/32 dev eth0",
		"route add default via 172.31.1.1 dev eth0 onlink")
	m1.echo(t, ":7")
	l, err := n.Listen("files.example.com:7")
	must(t, err)
	echo(t, l)
	echoes(t, 1<<20)(m1.dial("tcp", l.Addr().String()))
	echoes(t, 1<<20)(n.Dial(t.Context(), "tcp", "m1:7"))
}

func TestRealManyConnectionsAtOnce(t *testing.T) {
	n := start(t, site())
	m1 := newKernel(t, n, "m1", m1Commands...)
	m1.echo(t, ":7")
	l, err := n.Listen("203.0.113.9:7")
	must(t, err)
	echo(t, l)
	var all sync.WaitGroup
	for range 100 {
		all.Go(func() { echoes(t, 200_000)(m1.dial("tcp", "203.0.113.9:7")) })
		all.Go(func() { echoes(t, 200_000)(n.Dial(t.Context(), "tcp", "m1:7")) })
	}
	all.Wait()
}

func TestRealRefusals(t *testing.T) {
	n := start(t, site())
	m1 := newKernel(t, n, "m1", m1Commands...)
	closed, err := n.Listen("192.0.2.1:80")
	must(t, errors.Join(err, closed.Close()))
	for _, address := range []string{"192.0.2.1:80", "198.51.100.7:443", "192.0.2.77:5000", "[2001:db8:9::1]:443"} {
		if _, err := m1.dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("%s: %v", address, err)
		}
	}
	for _, address := range []string{"198.51.100.7:123", "[2001:db8:9::1]:123"} {
		c, err := m1.dial("udp", address)
		must(t, err)
		c.SetDeadline(time.Now().Add(time.Minute))
		c.Write([]byte("time?"))
		if _, err := c.Read(make([]byte, 9)); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("%s: %v", address, err)
		}
		c.Close()
	}
	wantAttempts(t, n, "m1 tried 192.0.2.1:80 (tcp)", "m1 tried 198.51.100.7:443 (tcp)", "m1 tried 192.0.2.77:5000 (tcp)",
		"m1 tried [2001:db8:9::1]:443 (tcp)", "m1 tried 198.51.100.7:123 (udp)", "m1 tried [2001:db8:9::1]:123 (udp)")
	if _, err := n.Dial(t.Context(), "tcp", "m1:9"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port: %v", err)
	}
}

func TestRealFailover(t *testing.T) {
	n := start(t, site())
	const takeVIP = "address add 192.0.2.10/24 dev eth0"
	m1, m2 := newKernel(t, n, "m1", append(m1Commands, takeVIP)...), newKernel(t, n, "m2", m2Commands...)
	w1 := newKernel(t, n, "w1", w1Commands...)
	m1.echo(t, ":6443")
	m2.echo(t, ":6443")
	balancer, err := n.Balance("api.example.com:6443", "m1:6443", "m2:6443")
	must(t, err)
	echoes(t, 1000)(w1.dial("tcp", balancer.Addr().String()))
	held, err := n.Dial(t.Context(), "tcp", "192.0.2.10:6443")
	must(t, err)
	defer held.Close()

	m1.unplug()
	held.SetDeadline(time.Now().Add(time.Minute))
	if _, err := held.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Errorf("a connection outlived its guest: %v", err)
	}
	m2.do(func() { err = ip(takeVIP) })
	must(t, err)
	echoes(t, 1000)(w1.dial("tcp", balancer.Addr().String()))
	echoes(t, 1000)(w1.dial("tcp", "192.0.2.10:6443"))
	echoes(t, 1000)(n.Dial(t.Context(), "tcp", "192.0.2.10:6443"))
}

func TestRealConnectionsEndWithTheNetwork(t *testing.T) {
	n := start(t, site())
	newKernel(t, n, "m1", m1Commands...).echo(t, ":7")
	held, err := n.Dial(t.Context(), "tcp", "m1:7")
	must(t, err)
	defer held.Close()
	n.Close()
	held.SetDeadline(time.Now().Add(time.Minute))
	if _, err := held.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Errorf("a connection outlived the network: %v", err)
	}
	if got := held.RemoteAddr().String(); got != "192.0.2.11:7" {
		t.Errorf("the closed connection's address is %s", got)
	}
}

func BenchmarkDownload(b *testing.B) {
	const size, block = 500e6, 1e6
	n := start(b, site())
	m1 := newKernel(b, n, "m1", m1Commands...)
	l, err := n.Listen("203.0.113.9:80")
	must(b, err)
	b.SetBytes(size)
	for b.Loop() {
		client, err := m1.dial("tcp", "203.0.113.9:80")
		must(b, err)
		server, err := l.Accept()
		must(b, err)
		go func() {
			defer server.Close()
			for data, i := make([]byte, block), 0; i < size/block; i++ {
				server.Write(data)
			}
		}()
		if got, err := io.Copy(io.Discard, client); got != size {
			b.Fatal(got, err)
		}
		client.Close()
	}
}
