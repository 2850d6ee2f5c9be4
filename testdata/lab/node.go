package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Node is a machine with one disk and one network card, eth0.
type Node struct {
	Name string
	// Image and Config are what a blank disk is installed from. A disk that is installed ignores both.
	Image  *Image
	Config []byte

	t      testing.TB
	dir    string // has the disk and the console's log
	bridge string
	image  *Image // that the disk was installed from; nil if it is blank

	mutex sync.Mutex // guards boot, which changes by itself when the node reboots
	boot  *boot      // nil while the node is off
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

// CopyFrom copies files or folders of an image into a new folder of the running node.
func (n *Node) CopyFrom(image *Image, folder string, paths ...string) {
	n.t.Helper()
	pid, err := n.systemd()
	must(n.t, err)
	target := fmt.Sprintf("/proc/%d/root%s", pid, folder)
	must(n.t, os.Mkdir(target, 0o755))
	for _, path := range paths {
		_, err := output(exec.Command("cp", "--archive", image.root+path, target))
		must(n.t, err)
	}
}
