//go:build real

package vnet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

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
		wantAttempts(t, n, "m1 tried 203.0.113.9:7 (tcp)", "m1 tried 203.0.113.9:8 (tcp)",
			"m1 looked up www.example.com", "m1 tried 203.0.113.9:5353 (udp)")
	}
}

func resolverAt(dial func(network, address string) (net.Conn, error), server string) *net.Resolver {
	return &net.Resolver{PreferGo: true,
		Dial: func(context.Context, string, string) (net.Conn, error) { return dial("udp", server) }}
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
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
				Body: &dnsmessage.AResource{A: addr.As4()}}}
		}
		answer, _ := m.Pack()
		socket.WriteTo(answer, from)
	}
}
