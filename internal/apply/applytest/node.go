// Package applytest has stand-ins for running nodes: a folder as the root, shell
// scripts as its programs, and an SSH server on loopback.
package applytest

import (
	"crypto/ed25519"
	_ "embed"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/nodestate"
	"github.com/imgforge/imgforge/internal/nodetest"
)

//go:embed tools.sh
var tools string

// HostKey is where a node has its SSH host key.
const HostKey = "/etc/ssh/ssh_host_ed25519_key"

// Root is the file system of a node.
type Root struct {
	t   testing.TB
	Dir string
}

// RootAt returns the tree in dir, as it is.
func RootAt(t testing.TB, dir string) Root { return Root{t, dir} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Boot makes the tree in dir, which has the node's files, that of a running node of a Kubernetes version.
func Boot(t testing.TB, dir string, node *nodetest.Node, version string) Root {
	t.Helper()
	r := Root{t, dir}
	r.Write("/fake/tools", tools)
	must(t, os.Chmod(r.Path("/fake/tools"), 0o755))
	for _, folder := range []string{"/fake/bin", "/run", "/var"} {
		must(t, os.MkdirAll(r.Path(folder), 0o755))
	}
	for _, program := range strings.Fields("sudo systemctl crictl kubelet kubectl rpm curl tar chown sync selinuxenabled restorecon journalctl update-ca-trust systemd-tmpfiles") {
		must(t, os.Symlink("../tools", r.Path("/fake/bin/"+program)))
	}
	r.Write("/fake/kubelet-version", "Kubernetes v"+version)
	r.Write("/usr/lib/os-release", "OSTREE_VERSION='44.20260707.3.1'\n")
	if _, err := os.Stat(r.Path("/proc")); err != nil {
		r.Write("/proc/cmdline", "rw quiet\n")
		r.Write("/proc/sys/vm/swappiness", "60\n")
	}
	config, err := butane.Reread(node.Ignition)
	must(t, err)
	for _, item := range nodestate.Of(config) {
		switch {
		case item.Kind == nodestate.Link:
			must(t, os.MkdirAll(filepath.Dir(r.Path(item.Name)), 0o755))
			must(t, os.Symlink(item.Text, r.Path(item.Name)))
		case item.Kind == nodestate.Unit && item.Text == nodestate.Enabled:
			r.Write("/fake/"+item.Name+".enabled", "enabled")
			r.Write("/fake/"+item.Name+".active", "active")
		case item.Kind == nodestate.File:
			if _, has := node.Files[item.Name]; !has { // authorized keys
				r.Write(item.Name, item.Text)
			}
			must(t, os.Chmod(r.Path(item.Name), os.FileMode(item.Mode))) // whatever the umask
		}
	}
	return r
}

// Path returns where a path of the node is.
func (r Root) Path(name string) string { return filepath.Join(r.Dir, name) }

// Read returns a file's text, or "" if there is none.
func (r Root) Read(name string) string {
	data, _ := os.ReadFile(r.Path(name))
	return string(data)
}

// Write makes or replaces a file.
func (r Root) Write(name, text string) {
	r.t.Helper()
	must(r.t, os.MkdirAll(filepath.Dir(r.Path(name)), 0o755))
	must(r.t, os.WriteFile(r.Path(name), []byte(text), 0o644))
}

// Calls returns the calls of the node's programs since it was last asked.
func (r Root) Calls() string {
	defer r.Write("/fake/calls", "")
	return r.Read("/fake/calls")
}

// Env makes the scripts of apply work in the root, with its programs.
func (r Root) Env() []string {
	return []string{"IMGFORGE_ROOT=" + r.Dir, "PATH=" + r.Path("/fake/bin") + ":/usr/bin:/bin"}
}

// Command is a command line as sshd would run it on the node.
func (r Root) Command(line string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", line)
	cmd.Env = r.Env()
	return cmd
}

// Key is a user's SSH key.
type Key struct {
	Private      ed25519.PrivateKey
	File, Public string
}

// NewKey makes a key, and writes it to a file.
func NewKey(t testing.TB) Key {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	authorized, err := ssh.NewPublicKey(public)
	must(t, err)
	k := Key{private, filepath.Join(t.TempDir(), "id_ed25519"), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(authorized)))}
	must(t, os.WriteFile(k.File, pem.EncodeToMemory(block), 0o600))
	return k
}
