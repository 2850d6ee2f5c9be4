package acceptance

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

func TestExamples(t *testing.T) {
	const keyfiles = "/etc/NetworkManager/system-connections/"
	want := map[string]struct {
		nodes   int
		node    string
		network []string
	}{
		"lab": {1, "lab", nil},
		"datacenter": {23, "s4",
			[]string{"mode=802.3ad", "interface-name=eno2", "id=10\n", "192.0.2.204/24", "id=20\n", "198.51.100.204/24"}},
	}
	examples := must(filepath.Glob("../../../examples/*/cluster.yaml"))
	if len(examples) != len(want) {
		t.Errorf("the examples are %q", examples)
	}
	for _, file := range examples {
		name, dir := filepath.Base(filepath.Dir(file)), t.TempDir()
		t.Run(name, func(t *testing.T) {
			// It may have been rendered in place.
			for path, text := range filesOf(filepath.Dir(file)) {
				if !regexp.MustCompile(`^(out|pki|secrets)/`).MatchString(path) {
					write(filepath.Join(dir, path), []byte(text))
				}
			}
			stdout, stderr := imgforge(t, dir, "render")
			if strings.Count(stdout, "wrote ") != want[name].nodes || strings.Contains(stderr, "warning:") {
				t.Errorf("render says:\n%s%s", stdout, stderr)
			}
			var network string
			for path, file := range nodetest.Parse(t,
				must(os.ReadFile(filepath.Join(dir, "out", want[name].node+".ign")))).Files {
				if strings.HasPrefix(path, keyfiles) {
					network += file.Text
				}
			}
			for _, part := range want[name].network {
				if !strings.Contains(network, part) {
					t.Errorf("no %q in\n%s", part, network)
				}
			}
		})
	}
}
