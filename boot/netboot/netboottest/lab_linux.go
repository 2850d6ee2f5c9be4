package netboottest

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imgforge/imgforge/qemu"
)

// The lab's network is 192.0.2.0/24.
const (
	// Link is the name of the server's interface.
	Link          = "lan"
	ServerAddress = "192.0.2.2"
)

// Host is a network namespace of its own. Making one needs root.
type Host struct {
	t      testing.TB
	thread int
	work   chan func()
}

func newHost(t testing.TB) *Host {
	t.Helper()
	h, failed := &Host{t: t, work: make(chan func())}, make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		h.thread = syscall.Gettid()
		failed <- syscall.Unshare(syscall.CLONE_NEWNET)
		for work := range h.work {
			work()
		}
	}()
	t.Cleanup(func() { close(h.work) })
	if err := <-failed; err != nil {
		t.Fatalf("cannot make a network namespace: %v", err)
	}
	h.IP("link set lo up")
	return h
}

// Do runs work on the host. The sockets and processes that it makes itself are the host's.
func (h *Host) Do(work func()) {
	done := make(chan struct{})
	h.work <- func() {
		defer close(done)
		work()
	}
	<-done
}

// Output runs a program that must succeed, and returns its standard output.
func (h *Host) Output(cmd *exec.Cmd) string {
	h.t.Helper()
	var stderr strings.Builder
	var stdout []byte
	var err error
	cmd.Stderr = &stderr
	h.Do(func() { stdout, err = cmd.Output() })
	if err != nil {
		h.t.Fatalf("%q: %v\n%s", cmd.Args, err, &stderr)
	}
	return string(stdout)
}

// IP runs the program ip.
func (h *Host) IP(format string, args ...any) {
	h.t.Helper()
	h.Output(exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...))
}

// Start is like the function Start, on the host.
func (h *Host) Start(cmd *exec.Cmd) *Process {
	h.t.Helper()
	p := prepare(h.t, cmd)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	var err error
	h.Do(func() { err = cmd.Start() })
	p.watch(err)
	return p
}

// Dnsmasq starts dnsmasq with these settings and no others.
func (h *Host) Dnsmasq(settings ...string) *Process {
	h.t.Helper()
	program, err := exec.LookPath("dnsmasq")
	if err != nil {
		program = "/usr/sbin/dnsmasq"
	}
	p := h.Start(exec.Command(program,
		append([]string{"--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--no-ping", "--log-facility=-"},
			settings...)...))
	p.Await("DHCP, (IP range|proxy)")
	return p
}

// Lab is an Ethernet with no way out, and on it a server and a router.
type Lab struct {
	Server, Router *Host

	t    testing.TB
	taps int
}

// Leases are the settings of a DHCP server that knows nothing of network boot.
const Leases = "--dhcp-range=192.0.2.100,192.0.2.199"

// NewLab returns a lab on which nothing runs yet.
func NewLab(t testing.TB) *Lab {
	t.Helper()
	l := &Lab{Server: newHost(t), Router: newHost(t), t: t}
	l.Server.IP("link add name %s up type bridge", Link)
	l.Server.IP("address add %s/24 dev %s", ServerAddress, Link)
	l.Server.IP("link add name router up master %s type veth peer name eth0 netns %d", Link, l.Router.thread)
	l.Router.IP("address add 192.0.2.1/24 dev eth0")
	l.Router.IP("link set eth0 up")
	return l
}

// Machine is a guest on the lab's network.
type Machine struct {
	*qemu.VM
	Console *Output

	t     testing.TB
	start time.Time
}

// Card returns a network card that is plugged into one of the server's bridges.
func (l *Lab) Card(mac, bridge string) qemu.NIC {
	l.t.Helper()
	l.taps++
	l.Server.IP("tuntap add tap%d mode tap", l.taps)
	l.Server.IP("link set tap%d up master %s", l.taps, bridge)
	return qemu.NIC{MAC: mac, Backend: fmt.Sprintf("tap,ifname=tap%d,script=no,downscript=no", l.taps)}
}

// Boot powers on a machine that boots from the network first. The card that it boots from comes after any that config has.
func (l *Lab) Boot(mac string, config qemu.Config) *Machine {
	l.t.Helper()
	card := l.Card(mac, Link)
	card.Boot = true
	config.NICs = append(slices.Clone(config.NICs), card)
	m := &Machine{Console: &Output{}, t: l.t, start: time.Now()}
	log, err := os.CreateTemp(l.t.ArtifactDir(), "console-*.log")
	if err != nil {
		l.t.Fatal(err)
	}
	config.Console = io.MultiWriter(m.Console, log)
	l.Server.Do(func() { m.VM, err = qemu.Start(l.t.Context(), config) })
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(func() {
		m.Kill()
		console := m.Console.String()
		log.Close()
		if l.t.Failed() {
			l.t.Logf("console of %s:\n%s", mac,
				strings.ReplaceAll(strings.ToValidUTF8(console[max(len(console)-5000, 0):], ""), "\x1b", ""))
		}
	})
	return m
}

// DeadEnds are what a machine prints when it will get no further.
const DeadEnds = `mergency mode|Emergency Shell|Kernel panic|No bootable (device|option)|UEFI Interactive Shell|grub( rescue)?>`

// Want waits for a line of the console, and fails at a dead end or when the time is up.
func (m *Machine) Want(limit time.Duration, pattern string) string {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), limit)
	defer cancel()
	match, err := m.Await(ctx, regexp.MustCompile("("+pattern+")|"+DeadEnds))
	if err != nil || match[1] == "" {
		m.t.Fatalf("the machine did not print %q: %v %q", pattern, err, match)
	}
	m.t.Logf("%4.0f s: %s", time.Since(m.start).Seconds(), match[1])
	return match[1]
}
