package payload_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

func TestALaterDropInReplacesALayersInEitherForm(t *testing.T) {
	const folder = "/etc/systemd/system/agent.service.d/"
	dropIn := func(path, text string) string {
		return "{path: " + path + `, inline: "[Unit]\nDescription=` + text + `\n"}`
	}
	dir := nodetest.Project(t, map[string]string{
		"cluster.yaml":        "version: 1\nnodes: [{name: p1, role: plain}]\n",
		"profiles/plain.yaml": "version: 1\npayload: download\nlayers: [site]\nbutane: [own.bu]\n",
		"layers/site.yaml": "version: 1\nfiles:\n- " +
			dropIn(folder+"a.conf", "layer") + "\n- " + dropIn(folder+"b.conf", "layer"),
		"profiles/own.bu": `variant: fcos
version: 1.5.0
storage:
  files: [{path: ` + folder + `a.conf, contents: {inline: "[Unit]\nDescription=own\n"}}]
systemd:
  units: [{name: agent.service, contents: "[Service]\nExecStart=/usr/bin/true\n"}]
`,
	})
	node := nodetest.Render(t, dir)["p1"]
	for name, want := range map[string]string{"a.conf": "=own", "b.conf": "=layer"} {
		if got := node.Text(t, folder+name); !strings.Contains(got, want) {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
