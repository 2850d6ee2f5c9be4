//go:build real

package vnet

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

// kernel is a guest made of this machine's own TCP/IP: a network namespace
// whose one card is a tap device. It needs root.
type kernel struct {
	work   chan func()
	unplug func()
}

func newKernel(t testing.TB, n *Network, guest string, commands ...string) *kernel {
	t.Helper()
	k := &kernel{work: make(chan func())}
	t.Cleanup(func() { close(k.work) })
	var tap *os.File
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			tap, err = openTap()
		}
		made <- err
		for f := range k.work {
			f()
		}
	}()
	must(t, <-made)
	socket, err := n.Attach(guest)
	must(t, err)
	conn, err := net.FileConn(socket)
	must(t, errors.Join(err, socket.Close()))
	ctx, cancel := context.WithCancel(t.Context())
	context.AfterFunc(ctx, func() { tap.Close() })
	k.unplug = cancel
	card := &link{conn: conn, wake: make(chan struct{}, 1)}
	go card.run(ctx, func(b []byte) { tap.Write(b) })
	go func() {
		for buffer := make([]byte, largestFrame); ; {
			size, err := tap.Read(buffer)
			if err != nil {
				return
			}
			card.send(buffer[:size])
		}
	}()
	k.do(func() { err = ip(append([]string{"link set lo up", "link set eth0 up"}, commands...)...) })
	must(t, err)
	return k
}

func openTap() (*os.File, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	request, _ := unix.NewIfreq("eth0")
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	return os.NewFile(uintptr(fd), "tap"), err
}

func ip(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}

func (k *kernel) do(f func()) {
	done := make(chan struct{})
	k.work <- func() { f(); close(done) }
	<-done
}

func (k *kernel) dial(network, address string) (c net.Conn, err error) {
	k.do(func() { c, err = net.DialTimeout(network, address, time.Minute) })
	return c, err
}

// echo serves an echo at a port.
func (k *kernel) echo(t testing.TB, address string) {
	var l net.Listener
	var err error
	k.do(func() { l, err = net.Listen("tcp", address) })
	must(t, err)
	echo(t, l)
}

func echo(t testing.TB, l net.Listener) {
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() { io.Copy(c, c); c.Close() }()
		}
	}()
}

// echoes checks that size bytes come back, and then the end of the stream.
func echoes(t testing.TB, size int) func(net.Conn, error) {
	return func(c net.Conn, err error) {
		t.Helper()
		if err != nil {
			t.Error(err)
			return
		}
		defer c.Close()
		c.SetDeadline(time.Now().Add(2 * time.Minute))
		sent := make([]byte, size)
		rand.Read(sent)
		go func() { c.Write(sent); c.(interface{ CloseWrite() error }).CloseWrite() }()
		if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("%s returned %d of %d bytes: %v", c.RemoteAddr(), len(got), size, err)
		}
	}
}

var (
	m1Commands = []string{
		"address add 192.0.2.11/24 dev eth0", "route add default via 192.0.2.1",
		"address add 2001:db8::11/64 dev eth0 nodad", "route add default via 2001:db8::1",
	}
	m2Commands = []string{"address add 192.0.2.12/24 dev eth0", "route add default via 192.0.2.1"}
	w1Commands = []string{
		"address add 10.1.0.21/16 dev eth0", "route add default via 10.1.0.1",
		"address add 2001:db8:1::21/64 dev eth0 nodad", "route add default via 2001:db8:1::1",
	}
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
	if _, err := held.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a connection outlived its guest: %v", err)
	}
	m2.do(func() { err = ip(takeVIP) })
	must(t, err)
	echoes(t, 1000)(w1.dial("tcp", balancer.Addr().String()))
	echoes(t, 1000)(w1.dial("tcp", "192.0.2.10:6443"))
	echoes(t, 1000)(n.Dial(t.Context(), "tcp", "192.0.2.10:6443"))
}

// The test starts itself again in an empty network namespace, and plays the internet there.
func TestRealInternet(t *testing.T) {
	if interfaces, _ := net.Interfaces(); os.Getenv("VNET_TEST_ISOLATED") == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^TestRealInternet$", "-test.v")
		cmd.Env = append(os.Environ(), "VNET_TEST_ISOLATED=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		if output, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS")) {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	} else if len(interfaces) == 0 || interfaces[0].Flags&net.FlagUp != 0 {
		t.Fatal("the network namespace is not new")
	}
	must(t, ip("link set lo up", "address add 203.0.113.9/32 dev lo"))
	outside, err := net.Listen("tcp", "203.0.113.9:7")
	must(t, err)
	echo(t, outside)
	names, err := net.ListenPacket("udp", "203.0.113.9:5353")
	must(t, err)
	go answerEveryName(names, netip.MustParseAddr("203.0.113.9"))
	net.DefaultResolver = resolverAt(net.Dial, "203.0.113.9:5353")

	for _, open := range []bool{false, true} {
		config := site()
		config.Internet = open
		n := start(t, config)
		m1 := newKernel(t, n, "m1", m1Commands...)
		if c, err := m1.dial("tcp", "203.0.113.9:7"); open {
			echoes(t, 1<<20)(c, err)
		} else if err == nil {
			t.Error("a guest got out")
		}
		if _, err := m1.dial("tcp", "203.0.113.9:8"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a closed port: %v", err)
		}
		// Port 53 is the network's own DNS, and the other is plain UDP.
		for _, server := range []string{"192.0.2.1:53", "203.0.113.9:5353"} {
			found, err := resolverAt(m1.dial, server).LookupHost(t.Context(), "www.example.com.")
			if open != (fmt.Sprint(found) == "[203.0.113.9]") {
				t.Errorf("Internet is %t, and %s answers %v, %v", open, server, found, err)
			}
		}
		wantAttempts(t, n, "m1 tried 203.0.113.9:7 (tcp)", "m1 tried 203.0.113.9:8 (tcp)", "m1 looked up www.example.com", "m1 tried 203.0.113.9:5353 (udp)")
	}
}

func resolverAt(dial func(network, address string) (net.Conn, error), server string) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return dial("udp", server) }}
}

func answerEveryName(socket net.PacketConn, addr netip.Addr) {
	for buffer := make([]byte, 1500); ; {
		size, from, err := socket.ReadFrom(buffer)
		var m dnsmessage.Message
		if err != nil || m.Unpack(buffer[:size]) != nil {
			return
		}
		m.Response, m.RecursionAvailable = true, true
		if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: addr.As4()}}}
		}
		answer, _ := m.Pack()
		socket.WriteTo(answer, from)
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
