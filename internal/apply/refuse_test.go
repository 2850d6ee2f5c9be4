//go:build linux

package apply_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh/agent"

	"github.com/imgforge/imgforge/internal/apply"
	"github.com/imgforge/imgforge/internal/apply/applytest"
	"github.com/imgforge/imgforge/internal/lockfile"
)

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ name, file, old, new, want string }{
		{"Kubernetes", "cluster.yaml", "1.34.3", "1.35.0", "it runs Kubernetes 1.34.3, and the project has 1.35.0"},
		{"runtime", "cluster.yaml", "kubernetes:\n", "kubernetes:\n  runtime: containerd\n", "the container runtime changes"},
		{"service network", "cluster.yaml", "kubernetes:\n", "kubernetes:\n  serviceCIDR: 10.97.0.0/16\n", "only a new cluster"},
		{"address", "cluster.yaml", "192.0.2.11/24", "192.0.2.14/24", "imgforge render --node m1 --rejoin"},
		{"account", siteBu, "users: [", "users: [{name: ops}, ", "user ops takes a reinstall"},
		{"disk", siteBu, "", "storage: {filesystems: [{device: /dev/disk/by-id/wwn-1, format: xfs}]}", "filesystem /dev/disk/by-id/wwn-1 takes a reinstall"},
		{"kernel argument", siteBu, "", "kernel_arguments: {should_exist: [quiet, nosmt]}", "the kernel argument nosmt must be enabled first"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLab(t, "", "m1")
			before := l.nodes["m1"].snapshot(t)
			l.edit(c.file, c.old, c.new)
			contains(t, l.apply(1, "--node m1 --yes"), c.want, "!kernel-argument quiet", "!quiet must be")
			l.nodes["m1"].is(t, before)
		})
	}
}

func TestUpgradeIsRefusedUntilTheNodeHasBootedIt(t *testing.T) {
	l := newLab(t, "", "w1")
	n := l.nodes["w1"]
	digest := "sha256:" + sixtyFour
	lock := lockfile.Lock{
		Version: 1, OS: lockfile.OS{Release: "44.20260801.3.0", Image: lockfile.Image{Reference: "registry.example.com/os", Digest: digest, Manifest: digest}},
		Roles:        []lockfile.Role{{Name: "worker", Layers: []lockfile.Layer{{Name: "tools", Packages: []string{"socat-2:1.8-1.x86_64"}}}}},
		Repositories: []lockfile.Repository{{Name: "site"}},
		Packages:     []lockfile.Package{{Name: "socat", Version: "2:1.8-1", Arch: "x86_64", Repository: "site", SHA256: sixtyFour}},
	}
	must(t, lock.Write(l.dir))
	l.edit("cluster.yaml", "1.34.3", "1.35.0")
	contains(t, l.apply(1, "--node w1 --yes"), "it runs the OS release 44.20260707.3.1, and the lock has 44.20260801.3.0", "rpm-ostree rebase", "@sha256:", "kubectl drain w1", "systemctl reboot")

	n.Write("/fake/kubelet-version", "Kubernetes v1.35.0")
	n.Write("/usr/lib/os-release", "OSTREE_VERSION=44.20260801.3.0")
	n.Write("/fake/packages", "package socat 1.7-1.x86_64")
	contains(t, l.apply(1, "--node w1 --yes"), "it lacks packages of the lock: socat 1.8-1.x86_64")

	n.Write("/fake/packages", "package socat 1.8-1.x86_64")
	contains(t, l.apply(0, "--node w1 --yes"), "w1: applied")
	contains(t, n.Read("/etc/crio/crio.conf.d/50-imgforge.conf"), "kube-proxy:v1.35.0")
}

const sixtyFour = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

func TestWrongMachineOrKeyOrFlags(t *testing.T) {
	l := newLab(t, "", "w1")
	n := l.nodes["w1"]
	contains(t, l.apply(1, "--node m1 --yes --address "+n.Address), "is not m1: its host key is SHA256:")
	_, out := l.imgforge(3, "apply", "--node=w1", "--address", n.Address, "--ssh-key", applytest.NewKey(t).File)
	contains(t, out, "accepts none of the 1 SSH keys")
	if calls := n.Calls(); calls != "" {
		t.Errorf("something ran:\n%s", calls)
	}
	contains(t, l.apply(1, "--node w1 --ssh-key "+l.dir+"/cluster.yaml"), "cannot use this SSH key")
	contains(t, l.apply(2, ""), "--node, --role or --all")
	contains(t, l.apply(2, "--role master --address 127.0.0.1:1"), "write NODE=")
	contains(t, l.apply(2, "--node w1 --address w9=127.0.0.1:1"), `no node "w9"`)
	contains(t, l.apply(2, "--node w1 --address 127.0.0.1:ssh"), "HOST:PORT")
	l.edit("profiles/batch.yaml", "", "version: 1\nextends: worker\n")
	contains(t, l.apply(1, "--role batch"), "lists no nodes")
	n.Write("/etc/imgforge/record", "imgforge-record 2\n")
	contains(t, l.apply(1, "--node w1 --yes"), "node-record")
}

func TestKeysComeFromTheAgentAndTheHomeFolder(t *testing.T) {
	home, keyring := t.TempDir(), agent.NewKeyring()
	keys := apply.Keys{Home: home, AgentSocket: filepath.Join(home, "agent")}
	count := func() int {
		signers, done, _ := keys.Open()
		done()
		return len(signers)
	}
	if _, _, err := keys.Open(); err == nil {
		t.Error("no key is no error")
	}
	must(t, keyring.Add(agent.AddedKey{PrivateKey: applytest.NewKey(t).Private}))
	listener, err := net.Listen("unix", keys.AgentSocket)
	must(t, err)
	defer listener.Close()
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go agent.ServeAgent(keyring, socket)
		}
	}()
	must(t, os.Rename(filepath.Dir(applytest.NewKey(t).File), home+"/.ssh"))
	if got := count(); got != 2 {
		t.Errorf("%d keys, want the agent's and the file's", got)
	}
	if keys.Files = []string{applytest.NewKey(t).File}; count() != 1 {
		t.Error("a named key is not the only one")
	}
}
