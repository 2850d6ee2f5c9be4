//go:build real && linux

package apply_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/apply/applytest"
)

func TestRealSSHD(t *testing.T) {
	l := newLab(t, firstSite, "w1")
	n := l.nodes["w1"]
	me, err := user.Current()
	must(t, err)
	sshd, err := exec.LookPath("sshd")
	must(t, err)
	// As on Fedora CoreOS, it has a host key of another type too.
	dir := applytest.RootAt(t, t.TempDir())
	must(t, exec.Command("ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", dir.Path("ecdsa")).Run())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n.Address = listener.Addr().String()
	listener.Close()
	dir.Write("config", fmt.Sprintf("ListenAddress %s\nHostKey %s\nHostKey %s\nAuthorizedKeysFile %s\nStrictModes no\nPidFile none\nForceCommand env %s sh -c \"$SSH_ORIGINAL_COMMAND\"\n",
		n.Address, dir.Path("ecdsa"), n.Path(applytest.HostKey), n.Path("/var/roothome/.ssh/authorized_keys.d/ignition"), strings.Join(n.Env(), " ")))
	command := []string{sshd, "-D", "-e", "-f", dir.Path("config")}
	if os.Geteuid() == 0 { // root's sshd needs a folder in /run, which must not be the host's
		dir.Write("passwd", "root:*:0:0::/:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n")
		command = append([]string{"unshare", "--mount", "sh", "-ec", `mount -t tmpfs -o mode=755 run /run; mkdir /run/sshd; mount --bind "$0" /etc/passwd; exec "$@"`, dir.Path("passwd")}, command...)
	}
	server := exec.CommandContext(t.Context(), command[0], command[1:]...)
	server.Stderr = t.Output()
	must(t, server.Start())
	t.Cleanup(func() { server.Wait() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if socket, err := net.Dial("tcp", n.Address); err == nil {
			socket.Close()
			break
		}
	}

	args := "--node w1 --yes --ssh-user " + me.Username
	l.edit(siteBu, "LEVEL=1", "LEVEL=2")
	contains(t, l.apply(0, args), "w1: applied")
	want := l.fresh("w1")
	n.is(t, want)
	l.edit(siteBu, "ExecStart=/usr/bin/true", "ExecStart=/usr/bin/false")
	contains(t, l.apply(1, args), "w1 was rolled back")
	n.is(t, want)
	contains(t, l.apply(1, "--node m1 --address "+n.Address), "is not m1")
}
