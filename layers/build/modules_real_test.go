//go:build real

package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRealModprobeLoadsAddedModules(t *testing.T) {
	root := t.TempDir()
	for name, f := range flatten(withModules(t).build("")) {
		if strings.HasPrefix(name, kernelDir) && f.FileInfo().Mode().IsRegular() {
			local := filepath.Join(root, strings.TrimPrefix(name, "/usr"))
			must(0, os.MkdirAll(filepath.Dir(local), 0o755))
			must(0, os.WriteFile(local, []byte(f.text), 0o644))
		}
	}
	must(0, os.Symlink(".", root+"/usr")) // kmod looks in /lib or in /usr/lib, depending on how it was built
	var loaded []string
	for line := range strings.Lines(run(t,
		in("", "/sbin/modprobe", "-C", "/dev/null", "-d", root, "-S", kernel, "--show-depends", "pci:v1234d5678"))) {
		loaded = append(loaded, filepath.Base(strings.TrimSpace(line)))
	}
	if got := strings.Join(loaded, " "); got != "udp.ko sctp.ko.gz site.ko" {
		t.Errorf("modprobe would load %s", got)
	}
}
