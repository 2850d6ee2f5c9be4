//go:build real

package kube_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render/nodetest"
)

// patience is how long a condition may take on a very busy host.
const patience = 3 * time.Minute

// programs are what a machine has in /programs, beside the host's /usr/bin.
var programs = []string{"etcd", "kubeadm", "kubectl", "kubelet",
	"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// namespaces are kept alive by a process, until the test ends.
type namespaces struct{ pid string }

func hold(t *testing.T, unshare ...string) namespaces {
	t.Helper()
	cmd := exec.Command(unshare[0], append(unshare[1:], "sh", "-c", "echo; exec cat")...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { stdin.Close(); cmd.Wait() })
	if _, err := bufio.NewReader(stdout).ReadByte(); err != nil {
		t.Fatalf("%v failed; these tests need user namespaces", unshare)
	}
	return namespaces{strconv.Itoa(cmd.Process.Pid)}
}

func (n namespaces) enter(args ...string) []string {
	return append([]string{"nsenter", "--target", n.pid, "--user", "--net", "--mount", "--preserve-credentials"}, args...)
}

// shell runs a script that sets the namespaces up, with the host's files in view.
func (n namespaces) shell(t *testing.T, script string, args ...string) {
	t.Helper()
	argv := n.enter(append([]string{"sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin\n" + script, "sh"}, args...)...)
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// network is a link with no way out.
type network struct{ namespaces }

func newNetwork(t *testing.T) network {
	n := network{hold(t, "unshare", "--map-root-user", "--net", "--mount")}
	n.shell(t, "ip link add switch type bridge; ip link set switch up")
	return n
}

// machine runs programs on a node's own tree and addresses, so that no path,
// address or port of the rendered files is rewritten.
type machine struct {
	namespaces
	root string
	env  []string
}

// boot attaches a machine with the node's files to the network.
func (n network) boot(t *testing.T, node *nodetest.Node, addresses ...string) machine {
	t.Helper()
	m := machine{namespaces: hold(t, n.enter("unshare", "--net", "--mount")...), root: node.Tree(t)}
	n.shell(t, `ip link add "port$1" type veth peer name eth0 netns "$1"; ip link set "port$1" master switch up`, m.pid)
	m.shell(t, `ip link set lo up; ip link set eth0 up
		for address; do
			case $address in
			*:*) ip address add "$address" dev eth0 nodad; ip route replace default via 2001:db8::1 ;;
			*) ip address add "$address" dev eth0; ip route replace default via 192.0.2.1 ;;
			esac
		done`, addresses...)
	m.install(t)
	return m
}

// install lends the host's programs to the machine's root.
func (m machine) install(t *testing.T) {
	t.Helper()
	var pairs []string
	for _, dir := range []string{"/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/dev", "/proc"} {
		if _, err := os.Stat(dir); err == nil {
			pairs = append(pairs, dir, dir)
		}
	}
	for _, name := range programs {
		path, err := exec.LookPath(name)
		must(t, err)
		pairs = append(pairs, path, "/programs/"+name)
	}
	m.mount(t, pairs...)
	m.write(t, "/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
	must(t, os.MkdirAll(m.path("/tmp"), 0o755))
}

// mount takes pairs of a path on the host and one on the machine.
func (m machine) mount(t *testing.T, pairs ...string) {
	t.Helper()
	var args []string
	for pair := range slices.Chunk(pairs, 2) {
		info, err := os.Stat(pair[0])
		must(t, err)
		if info.IsDir() {
			must(t, os.MkdirAll(m.path(pair[1]), 0o755))
		} else {
			m.write(t, pair[1], "")
		}
		args = append(args, pair[0], m.path(pair[1]))
	}
	m.shell(t, `while [ $# != 0 ]; do mount --rbind "$1" "$2"; shift 2; done`, args...)
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

func (m machine) read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(m.path(name))
	must(t, err)
	return string(data)
}

func (m machine) write(t *testing.T, name, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	must(t, os.WriteFile(m.path(name), []byte(text), 0o600))
}

// with returns the machine with more environment variables.
func (m machine) with(env ...string) machine {
	m.env = slices.Concat(m.env, env)
	return m
}

func (m machine) command(ctx context.Context, args ...string) *exec.Cmd {
	argv := m.enter(slices.Concat([]string{"unshare", "--root", m.root, "/usr/bin/env",
		"-i", "PATH=/programs:/usr/bin:/bin", "HOME=/tmp"}, m.env, args)...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// try returns a program's standard output. Its error holds the standard error.
func (m machine) try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := m.command(ctx, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (m machine) run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := m.try(args...)
	must(t, err)
	return out
}

// process is a program in the background.
type process struct {
	log    string
	cancel func()
	exited chan struct{}
}

// start runs a program until stop or the test's end. A failed test shows the end of its output.
func (m machine) start(t *testing.T, args ...string) *process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{log.Name(), cancel, make(chan struct{})}
	// Its process group ends when the pipe closes, also if the test is killed.
	cmd := m.command(ctx, append([]string{"sh", "-c", `(read -r _ <&3; kill -s KILL 0) & exec "$@"`, "sh"}, args...)...)
	watched, held, err := os.Pipe()
	must(t, err)
	defer watched.Close()
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{watched}
	must(t, cmd.Start())
	go func() { cmd.Wait(); held.Close(); close(p.exited) }()
	t.Cleanup(func() {
		p.stop()
		if out := p.output(); t.Failed() {
			t.Logf("%s ended with:\n%s", args[0], out[max(0, len(out)-1500):])
		}
	})
	return p
}

func (p *process) stop() { p.cancel(); <-p.exited }

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) output() string {
	data, _ := os.ReadFile(p.log) // a missing log shows as missing text
	return string(data)
}

// until waits for a condition that the process has to bring about.
func (p *process) until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Millisecond) {
		running := p.running()
		if done() {
			return
		}
		if !running || time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s (still running: %t)", what, running)
		}
	}
}

func (p *process) says(t *testing.T, text string) {
	t.Helper()
	p.until(t, strconv.Quote(text), func() bool { return strings.Contains(p.output(), text) })
}
