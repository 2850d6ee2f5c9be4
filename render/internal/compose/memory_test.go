package compose_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

const zramFile = "/etc/systemd/zram-generator.conf"

// renderWith renders the master of a project with more settings, a fragment and a layer called site.
func renderWith(t *testing.T, cluster, fragment, layer string) *nodetest.Node {
	t.Helper()
	return nodetest.Render(t, nodetest.Project(t, map[string]string{
		"cluster.yaml":     "version: 1\nbutane: [a.bu]\nlayers: [site]\n" + cluster,
		"a.bu":             "variant: fcos\nversion: 1.5.0\n" + fragment,
		"layers/site.yaml": "version: 1\n" + layer,
	}))["master"]
}

func TestSwapAndOOMDAreOffOnKubernetesNodes(t *testing.T) {
	nodes := everyKind(t, "crio")
	for _, name := range []string{"m1", "w1", "pool"} {
		if text := nodes[name].Text(t, zramFile); strings.Contains(text, "[") {
			t.Errorf("%s has a zram device:\n%s", name, text)
		}
		wantUnits(t, nodes[name], "masked", "systemd-oomd.service", "systemd-oomd.socket")
	}
	wantAbsent(t, nodes["b1"], zramFile)
	wantUnits(t, nodes["b1"], "", "systemd-oomd.service", "systemd-oomd.socket")
}

func TestAUsersOwnSwapAndOOMDStay(t *testing.T) {
	const allowed = "kubelet: {failSwapOn: false}"
	n := renderWith(t, allowed, "storage: {files: [{path: "+zramFile+", contents: {inline: '[zram0]'}}]}\n"+
		"systemd: {units: [{name: systemd-oomd.service, enabled: true}]}", "")
	wantLines(t, n.Text(t, zramFile), "[zram0]")
	wantUnits(t, n, "enabled", "systemd-oomd.service")
	wantUnits(t, n, "", "systemd-oomd.socket")
	for _, layer := range []string{"packages: [zram-generator-defaults]",
		"files: [{path: " + zramFile + ", inline: '[zram0]'}]"} {
		wantAbsent(t, renderWith(t, allowed, "", layer), zramFile)
	}
}
