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
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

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
