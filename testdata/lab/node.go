package lab

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

//go:embed boot.sh
var bootScript string

// Node is a machine with one disk and one network card, eth0.
type Node struct {
	Name string
	// Image and Config are what a blank disk is installed from. A disk that is installed ignores both.
	Image  *Image
	Config []byte

	t      testing.TB
	dir    string // has the disk and the console's log
	bridge string
	image  *Image    // that the disk was installed from; nil if it is blank
	power  *exec.Cmd // nil while the node is off
}

// NewNode returns a machine that is off, and has a blank disk. At the end of the test
// it is switched off. If the test has failed, it leaves its logs among the test's artifacts.
func NewNode(t testing.TB, name string, image *Image, config []byte) *Node {
	n := &Node{Name: name, Image: image, Config: config, t: t, dir: t.TempDir(), bridge: Link}
	t.Cleanup(func() {
		if t.Failed() {
			n.saveLogs()
		}
		n.CutPower()
	})
	return n
}

// For has the node's failures go to a subtest while that runs, and returns the node.
func (n *Node) For(t testing.TB) *Node {
	parent := n.t
	n.t = t
	t.Cleanup(func() { n.t = parent })
	return n
}

func (n *Node) path(name string) string { return filepath.Join(n.dir, name) }
func (n *Node) cgroup() string          { return filepath.Join(os.Getenv(cgroupVariable), n.Name) }

// MAC returns the address of the node's card, which follows from its name.
func (n *Node) MAC() string {
	sum := sha256.Sum256([]byte(n.Name))
	return append(net.HardwareAddr{2}, sum[:5]...).String()
}

// IsOn reports whether the node has power.
func (n *Node) IsOn() bool { return n.power != nil }

// PowerOn starts the node, and does not wait for it.
func (n *Node) PowerOn() {
	n.t.Helper()
	if n.IsOn() {
		return
	}
	if n.image == nil {
		n.image = n.Image
		must(n.t, os.WriteFile(n.path("user.ign"), n.Config, 0o600))
	}
	must(n.t, os.Mkdir(n.cgroup(), 0o755))
	cgroup, err := os.Open(n.cgroup())
	must(n.t, err)
	defer cgroup.Close()
	// The console of the last boot is kept for the logs.
	if last := n.Console(); last != "" {
		must(n.t, os.WriteFile(n.path("earlier-console"), []byte(last), 0o600))
	}
	console, err := os.Create(n.path("console"))
	must(n.t, err)
	defer console.Close()
	cmd := exec.Command("bash", "-c", bootScript, "boot.sh", n.Name, n.dir, n.image.root, n.image.ignition)
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWCGROUP,
		UseCgroupFD: true, CgroupFD: int(cgroup.Fd()), Setsid: true,
	}
	cabled, err := cmd.StdinPipe()
	must(n.t, err)
	defer cabled.Close()
	must(n.t, cmd.Start())
	n.power = cmd
	must(n.t, ip("link add %s master %s up type veth peer eth0 address %s netns %d", n.Name, n.bridge, n.MAC(), cmd.Process.Pid))
}

// CutPower stops the node at once. Its disk loses what was not synced.
func (n *Node) CutPower() {
	n.t.Helper()
	if !n.IsOn() {
		return
	}
	must(n.t, os.WriteFile(filepath.Join(n.cgroup(), "cgroup.freeze"), []byte("1"), 0))
	unplugged := ip("link delete %s", n.Name) // before the kernel can close the node's connections politely
	must(n.t, errors.Join(n.stopDisk(), removeCgroup(n.cgroup())))
	n.power.Wait()
	n.power = nil
	if unplugged != nil {
		n.t.Errorf("%s had stopped by itself:\n%s", n.Name, n.Console())
	}
	Await(n.t, "the release of the disk of "+n.Name, func() error {
		devices, err := output(exec.Command("losetup", "--associated", n.path("disk.img")))
		if devices != "" {
			return errors.New(devices)
		}
		return err
	})
}

// stopDisk has XFS drop all that it has not written yet, as its own crash tests do.
func (n *Node) stopDisk() error {
	const goingDown, withoutFlushingTheLog = 0x8004587d, 2
	disk, err := os.Open(fmt.Sprintf("/proc/%d/root%s", n.power.Process.Pid, n.path("disk/var")))
	if err != nil {
		return nil // it was not mounted yet
	}
	defer disk.Close()
	return unix.IoctlSetPointerInt(int(disk.Fd()), goingDown, withoutFlushingTheLog)
}

// Wipe cuts the power, and gives the node a blank disk.
func (n *Node) Wipe() {
	n.t.Helper()
	n.CutPower()
	must(n.t, errors.Join(os.RemoveAll(n.path("disk.img")), os.RemoveAll(n.path("installed"))))
	n.image = nil
}

// Console returns what the node has printed since it was last powered on.
func (n *Node) Console() string {
	text, _ := os.ReadFile(n.path("console")) // there is none before the first boot
	return string(text)
}

// AwaitConsole waits until the console shows some text.
func (n *Node) AwaitConsole(text string) {
	n.t.Helper()
	Await(n.t, fmt.Sprintf("%q on the console of %s", text, n.Name), func() error {
		if console := n.Console(); !strings.Contains(console, text) {
			return fmt.Errorf("it ends in:\n%s", console[max(0, len(console)-1500):])
		}
		return nil
	})
}

// systemd returns the process ID of the node's init.
func (n *Node) systemd() (int, error) {
	if !n.IsOn() {
		return 0, fmt.Errorf("%s is off", n.Name)
	}
	processes, err := os.ReadFile(filepath.Join(n.cgroup(), "payload/init.scope/cgroup.procs"))
	if err != nil {
		return 0, fmt.Errorf("%s has not booted: %w", n.Name, err)
	}
	first, _, _ := strings.Cut(string(processes), "\n")
	return strconv.Atoi(first)
}

// Run runs bash as root on the node, whatever the state of its network, and returns the standard output.
func (n *Node) Run(script string) (string, error) {
	pid, err := n.systemd()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nsenter", "--target", strconv.Itoa(pid),
		"--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup",
		"/usr/bin/bash", "-euo", "pipefail", "-c", script)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/usr/sbin", "HOME=/root",
		"KUBECONFIG=/etc/kubernetes/admin.conf", "KUBECACHEDIR=/run/kube"}
	return output(cmd)
}

// Must is Run for a script that has to succeed.
func (n *Node) Must(script string) string {
	n.t.Helper()
	out, err := n.Run(script)
	if err != nil {
		n.t.Fatalf("on %s: %v%s", n.Name, err, out)
	}
	return out
}

// Await runs a script until it succeeds.
func (n *Node) Await(script string) (out string) {
	n.t.Helper()
	Await(n.t, "success on "+n.Name, func() (err error) {
		out, err = n.Run(script)
		return err
	})
	return out
}

func (n *Node) saveLogs() {
	earlier, _ := os.ReadFile(n.path("earlier-console")) // there is none before the second boot
	logs, err := n.Run("journalctl --no-pager --output=short-precise; tail -n 60 /var/log/pods/*/*/*.log")
	text := fmt.Sprintf("%s\n%s\n%s\n%v\n", earlier, n.Console(), logs, err)
	if err := os.WriteFile(filepath.Join(n.t.ArtifactDir(), n.Name+".log"), []byte(text), 0o600); err != nil {
		n.t.Log(err)
	}
}
