package lab

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

//go:embed boot.sh
var bootScript string

// rebootStatus is how systemd-nspawn exits when its container asks for a reboot.
const rebootStatus = 133

// boot is one run of a node, until it reboots or loses power.
type boot struct {
	*exec.Cmd
	ended chan struct{}
}

// IsOn reports whether the node has power.
func (n *Node) IsOn() bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.boot != nil
}

// Accept lets the node boot an image, once an upgrade has sent and deployed that.
func (n *Node) Accept(image *Image) {
	n.t.Helper()
	link := filepath.Join(n.path("images"), image.digest.Hex)
	must(n.t, errors.Join(os.MkdirAll(n.path("images"), 0o755), os.RemoveAll(link), os.Symlink(image.root, link)))
}

// PowerOn starts the node, and does not wait for it.
func (n *Node) PowerOn() {
	n.t.Helper()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.boot != nil {
		return
	}
	if n.image == nil {
		n.image = n.Image
		n.Accept(n.image)
		must(n.t, os.WriteFile(n.path("user.ign"), n.Config, 0o600))
	}
	must(n.t, n.start())
}

func (n *Node) start() error {
	// The console of the last boot is kept for the logs.
	if err := os.WriteFile(n.path("earlier-console"), []byte(n.Console()), 0o600); err != nil {
		return err
	}
	if err := os.Mkdir(n.cgroup(), 0o755); err != nil {
		return err
	}
	cgroup, err := os.Open(n.cgroup())
	if err != nil {
		return err
	}
	defer cgroup.Close()
	console, err := os.Create(n.path("console"))
	if err != nil {
		return err
	}
	defer console.Close()
	network, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return err
	}
	defer network.Close()
	cmd := exec.Command("bash", "-c", bootScript, "boot.sh", n.Name, n.dir, n.image.ignition, n.image.digest.Hex)
	for _, layer := range n.image.layers {
		cmd.Args = append(cmd.Args, layer.Hex)
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = console, console, []*os.File{network}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWCGROUP,
		UseCgroupFD: true, CgroupFD: int(cgroup.Fd()), Setsid: true,
	}
	cabled, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer cabled.Close()
	if err := cmd.Start(); err != nil {
		return err
	}
	n.boot = &boot{cmd, make(chan struct{})}
	go n.follow(n.boot)
	return ip("link add %s master %s up type veth peer eth0 address %s netns %d", n.Name, n.bridge, n.MAC(), cmd.Process.Pid)
}

// follow starts the node again if it reboots. It gets new namespaces, as a machine forgets its addresses and mounts.
func (n *Node) follow(b *boot) {
	b.Wait()
	close(b.ended)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.boot != b || b.ProcessState.ExitCode() != rebootStatus {
		return
	}
	_ = ip("link delete %s", n.Name) // unless it has gone with the namespace
	if err := errors.Join(removeCgroup(n.cgroup()), n.awaitDiskRelease(), n.start()); err != nil {
		n.t.Errorf("reboot %s: %v", n.Name, err)
	}
}

// CutPower stops the node at once. Its disk loses what was not synced.
func (n *Node) CutPower() {
	n.t.Helper()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	b := n.boot
	if b == nil {
		return
	}
	must(n.t, os.WriteFile(filepath.Join(n.cgroup(), "cgroup.freeze"), []byte("1"), 0))
	unplugged := ip("link delete %s", n.Name) // before the kernel can close the node's connections politely
	must(n.t, errors.Join(n.stopDisk(), removeCgroup(n.cgroup())))
	<-b.ended
	n.boot = nil
	if unplugged != nil && b.ProcessState.ExitCode() != rebootStatus {
		n.t.Errorf("%s had stopped by itself:\n%s", n.Name, n.Console())
	}
	must(n.t, n.awaitDiskRelease())
}

func (n *Node) awaitDiskRelease() error {
	for deadline := time.Now().Add(Timeout); ; time.Sleep(100 * time.Millisecond) {
		devices, err := output(exec.Command("losetup", "--associated", n.path("disk.img")))
		if devices == "" {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("the disk of %s is still in use: %s", n.Name, devices)
		}
	}
}

// stopDisk has XFS drop all that it has not written yet, as its own crash tests do.
func (n *Node) stopDisk() error {
	const goingDown, withoutFlushingTheLog = 0x8004587d, 2
	disk, err := os.Open(fmt.Sprintf("/proc/%d/root%s", n.boot.Process.Pid, n.path("disk/var")))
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
