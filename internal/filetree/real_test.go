//go:build real

package filetree

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestRealTmpfilesBringsPathsBack(t *testing.T) {
	const odd = `a b'c"d%m\e`
	tree := New(fedora())
	layer := tree.Add("l", pkg("p",
		Entry{Path: "/var/lib/" + odd, Mode: fs.ModeDir | 0o750}, file("/var/lib/seed", "xx"),
		file("/opt/"+odd+"/tool", "x"), file("/usr/local/bin/tool", "x")))
	root := t.TempDir()
	for path, text := range walked(t, layer) {
		if err := os.MkdirAll(filepath.Dir(root+path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(root+path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.Command("systemd-tmpfiles", "--create", "--root", root).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if info, err := os.Stat(root + "/var/lib/" + odd); err != nil || info.Mode() != fs.ModeDir|0o750 {
		t.Errorf("the folder: %v, %v", info, err)
	}
	if text, err := os.ReadFile(root + "/var/lib/seed"); string(text) != "xx" {
		t.Errorf("the file: %q, %v", text, err)
	}
	for path, want := range map[string]string{"/var/opt/" + odd: "/usr/lib/opt/" + odd, "/var/usrlocal/bin/tool": "/usr/lib/usrlocal/bin/tool"} {
		if got, err := os.Readlink(root + path); got != want {
			t.Errorf("%s leads to %q, %v", path, got, err)
		}
	}
}
