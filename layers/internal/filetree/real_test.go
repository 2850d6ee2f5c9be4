//go:build real

package filetree

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestRealTmpfilesBringsPathsBack(t *testing.T) {
	const odd = `a b'c"d%m\e`
	tree := New(fedora())
	layer := tree.Add("l", pkg("p",
		Entry{Path: "/var/lib/" + odd, Mode: fs.ModeDir | 0o750}, file("/var/lib/seed", "xx"),
		file("/opt/"+odd+"/tool", "x"), file("/usr/local/bin/tool", "x")))
	root := deploy(t, layer)
	run(t, "systemd-tmpfiles", "--create", "--root", root)
	if info, err := os.Stat(root + "/var/lib/" + odd); err != nil || info.Mode() != fs.ModeDir|0o750 {
		t.Errorf("the folder: %v, %v", info, err)
	}
	if text, err := os.ReadFile(root + "/var/lib/seed"); string(text) != "xx" {
		t.Errorf("the file: %q, %v", text, err)
	}
	for path, want := range map[string]string{"/var/opt/" + odd: "/usr/lib/opt/" + odd,
		"/var/usrlocal/bin/tool": "/usr/lib/usrlocal/bin/tool"} {
		if got, err := os.Readlink(root + path); got != want {
			t.Errorf("%s leads to %q, %v", path, got, err)
		}
		// Nodes keep these links through updates and rollbacks, so the targets must never change.
		if text, err := os.ReadFile(root + want); err == nil && string(text) != "x" ||
			err != nil && !errors.Is(err, syscall.EISDIR) {
			t.Errorf("%s holds %q, %v", want, text, err)
		}
	}
}

// The steps are those of Fedora CoreOS's first boot, in their order.
func TestRealFirstBootGivesAnAccountItsFolders(t *testing.T) {
	want := map[string]fs.FileMode{"/var/opt/own": fs.ModeDir | 0o750}
	var entries []Entry
	for _, p := range []string{"/srv/agent", "/home/agent", "/root/agent",
		"/mnt/agent", "/usr/local/agent", "/opt/cni/agent", "/var/lib/agent",
		"/var/opt/agent", "/var/opt/agent/data", "/opt/vendor/log"} {
		entries = append(entries, Entry{Path: p, Mode: fs.ModeDir | 0o750, User: "agent", Group: "agent"})
		want[p] = fs.ModeDir | 0o750
	}
	seed := file("/srv/agent/a seed", "xx")
	seed.User, seed.Group, want[seed.Path] = "agent", "agent", 0o644
	data := file("/var/opt/agent/data/seed", "xx")
	data.User, data.Group, want[data.Path] = "agent", "agent", 0o644
	entries = append(entries, file("/opt/agent/bin/tool", "x"), file("/opt/vendor/tool", "x"), file("/opt/own/tool", "x"))
	tree := New(fedora())
	root := deploy(t, tree.Add("l",
		pkg("p", append(entries, seed, data, file("/srv/agent/roots/file", "x"), file("/usr/local/agent/bin/tool", "x"))...),
		Generated("/usr/lib/sysusers.d/agent.conf", 0o644, "u agent -\n"),
		Generated("/usr/lib/tmpfiles.d/agent.conf", 0o644, "d /var/opt/own 0750 agent agent\n"),
		Generated("/usr/lib/tmpfiles.d/base.conf", 0o644,
			"d /var/home\nd /var/roothome\nd /var/opt\nd /var/srv\nd /var/usrlocal\nd /var/mnt\n")))
	if err := tree.Err(); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"home", "roothome", "opt", "srv", "usrlocal", "mnt", "media"} {
		run(t, "systemd-tmpfiles", "--create", "--boot", "--root", root, "--prefix", "/var/"+name)
	}
	run(t, "systemd-sysusers", "--root", root)
	// As in systemd's own unit, 73 passes: it will not go back into root's folders below the account's.
	if out, err := exec.Command("systemd-tmpfiles", "--create", "--boot", "--root", root).CombinedOutput(); err != nil &&
		err.Error() != "exit status 73" {
		t.Fatalf("%v\n%s", err, out)
	}
	account := strings.Split(run(t, "grep", "^agent:", root+"/etc/passwd"), ":")
	for p, mode := range want {
		if info, err := os.Stat(root + p); err != nil || info.Mode() != mode {
			t.Errorf("%s: %v, %v", p, info, err)
		} else if got := run(t, "stat", "--printf=%u:%g", root+p); got != account[2]+":"+account[3] {
			t.Errorf("%s belongs to %s, and the account is %q", p, got, account)
		}
	}
	if got := run(t, "cat", root+seed.Path, root+"/srv/agent/roots/file"); got != "xxx" {
		t.Errorf("the files hold %q", got)
	}
	run(t, "test", "-L", root+"/usr/local/agent/bin/tool")
	for _, p := range []string{"/opt/agent/bin", "/opt/vendor/tool", "/opt/own/tool"} {
		if got, err := os.Readlink(root + p); got != "/usr/lib"+p {
			t.Errorf("%s leads to %q, %v", p, got, err)
		}
	}
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// deploy returns a root with the base's links into /var, and a layer.
func deploy(t *testing.T, layer *Layer) string {
	root, files := t.TempDir(), walked(t, layer)
	for _, link := range []string{"/home", "/root", "/opt", "/srv", "/usr/local", "/mnt", "/media"} {
		files[link] = "-> " + fedora().Entries[link].Link
	}
	for path, text := range files {
		err := os.MkdirAll(filepath.Dir(root+path), 0o755)
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, root+path))
		} else {
			err = errors.Join(err, os.WriteFile(root+path, []byte(text), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}
