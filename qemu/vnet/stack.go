package vnet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"syscall"

	"github.com/gopacket/gopacket/layers"

	"github.com/imgforge/imgforge/internal/tether"
)

// stack is QEMU's user-mode network, slirp, in a QEMU without a machine. It
// turns a connection to its loopback port into TCP segments, and is restricted
// so that it can open no connection itself.
type stack struct {
	*link
	door netip.AddrPort
	// turn admits one connection at a time, as the door's backlog is one.
	turn chan struct{}
}

// To the stack, every connection goes from stackHost, with the port of our
// loopback socket, to stackGuest.
var (
	stackHost  = netip.MustParseAddr("10.0.2.2")
	stackGuest = netip.MustParseAddrPort("10.0.2.15:1")
)

func stackCommand(program string) []string {
	return []string{
		program, "-machine", "none", "-nodefaults", "-no-user-config", "-display", "none",
		"-chardev", "socket,id=monitor,fd=3", "-mon", "monitor,mode=control",
		"-netdev", "socket,id=switch,fd=4",
		"-netdev", "user,id=slirp,restrict=on,hostfwd=tcp:127.0.0.1:0-" + stackGuest.String(),
		"-netdev", "hubport,id=a,hubid=0,netdev=switch",
		"-netdev", "hubport,id=b,hubid=0,netdev=slirp",
	}
}

func (n *Network) startStack() error {
	program, err := exec.LookPath("qemu-system-" + cmp.Or(n.config.Arch, "x86_64"))
	if err != nil {
		return fmt.Errorf("QEMU is not installed: %w", err)
	}
	monitor, theirMonitor, err := tether.SocketPair()
	if err != nil {
		return err
	}
	defer monitor.Close()
	link, theirLink, err := newLink()
	if err != nil {
		theirMonitor.Close()
		return err
	}
	n.stack = &stack{link: link, turn: make(chan struct{}, 1)}
	go link.run(n.ctx, func(b []byte) { n.locked(func() { n.fromStack(b) }) })
	if err := n.launch(stackCommand(program), theirMonitor, theirLink); err != nil {
		return err
	}
	n.stack.announce()
	n.stack.door, err = findDoor(monitor)
	if err != nil && !errors.Is(err, errMonitor) {
		<-n.ctx.Done() // QEMU is on its way out, and says why
		return n.Err()
	}
	return err
}

// launch starts QEMU, whose end is the network's, and closes the files.
func (n *Network) launch(argv []string, files ...*os.File) error {
	var output bytes.Buffer
	cmd, release, err := tether.Start(n.ctx, argv, files, &output, &output)
	for _, file := range files {
		file.Close()
	}
	if err != nil {
		return fmt.Errorf("starting the virtual network: %w", err)
	}
	n.workers.Go(func() {
		defer release()
		_ = cmd.Wait() // the state says the same
		n.stop(fmt.Errorf("the virtual network's QEMU ended (%s): %s", cmd.ProcessState, bytes.TrimSpace(output.Bytes())))
	})
	return nil
}

var (
	errMonitor  = errors.New("QEMU did not name the virtual network's port")
	forwardLine = regexp.MustCompile(`HOST_FORWARD\]\s+\d+\s+(\S+)\s+(\d+)`)
)

// findDoor asks QEMU which port it got. Choosing one for it would be a race.
func findDoor(monitor net.Conn) (netip.AddrPort, error) {
	const commands = `{"execute": "qmp_capabilities"}
{"execute": "human-monitor-command", "arguments": {"command-line": "info usernet"}, "id": "door"}
`
	if _, err := monitor.Write([]byte(commands)); err != nil {
		return netip.AddrPort{}, err
	}
	for decoder := json.NewDecoder(monitor); ; {
		var message struct {
			ID            string
			Return, Error json.RawMessage
		}
		if err := decoder.Decode(&message); err != nil {
			return netip.AddrPort{}, err
		}
		if match := forwardLine.FindSubmatch(message.Return); match != nil {
			if door, err := netip.ParseAddrPort(fmt.Sprintf("%s:%s", match[1], match[2])); err == nil {
				return door, nil
			}
		}
		if message.ID != "" {
			return netip.AddrPort{}, fmt.Errorf("%w: %s%s", errMonitor, message.Return, message.Error)
		}
	}
}

// announce tells the stack where stackGuest is, which it never forgets.
func (s *stack) announce() {
	announcement := arp(layers.ARPRequest, routerMAC, stackGuest.Addr(), mac{}, stackGuest.Addr())
	s.send(frame{dst: broadcastMAC, src: routerMAC, kind: etherARP, payload: announcement}.bytes())
}

// sendSegment passes a segment to the stack's connection with a port.
func (s *stack) sendSegment(port uint16, data segment) {
	p := ends{netip.AddrPortFrom(stackHost, port), stackGuest}.packet(protocolTCP, data)
	s.send(frame{dst: broadcastMAC, src: routerMAC, kind: etherIPv4, payload: p.bytes()}.bytes())
}

var errPortTaken = errors.New("the port still names an earlier connection")

// connect opens a connection to the door. reserve learns its port before the
// stack does, and may turn it down.
func (s *stack) connect(ctx context.Context, reserve func(port uint16) bool) (*net.TCPConn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		var port uint16
		var err error
		if err := raw.Control(func(fd uintptr) { port, err = bindLoopback(int(fd)) }); err != nil {
			return err
		}
		if err == nil && !reserve(port) {
			return errPortTaken
		}
		return err
	}}
	for {
		conn, err := dialer.DialContext(ctx, "tcp4", s.door.String())
		if err == nil {
			return conn.(*net.TCPConn), nil
		} else if !errors.Is(err, errPortTaken) {
			return nil, err
		}
	}
}

func bindLoopback(fd int) (port uint16, err error) {
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, os.NewSyscallError("bind", err)
	}
	bound, err := syscall.Getsockname(fd)
	if err != nil {
		return 0, os.NewSyscallError("getsockname", err)
	}
	return uint16(bound.(*syscall.SockaddrInet4).Port), nil
}
