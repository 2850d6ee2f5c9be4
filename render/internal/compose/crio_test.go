package compose_test

import (
	"slices"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

const searchFile = "/etc/containers/registries.conf.d/00-imgforge-search.conf"

// renderDownload renders a master with `payload: download`. Its layers fetch nothing, so it needs no lock.
func renderDownload(t *testing.T, crioLayer string) *nodetest.Node {
	t.Helper()
	return nodetest.Render(t, nodetest.Project(t, map[string]string{
		"cluster.yaml":           "version: 1\npayload: download\n",
		"layers/kubernetes.yaml": "version: 1\n",
		"layers/crio.yaml":       "version: 1\n" + crioLayer,
	}))["master"]
}

func TestDownloadedCRIO(t *testing.T) {
	const policy = "/etc/crio/policy.json"
	n := renderDownload(t, "")
	if dirs := parseTOML[crioConfig](t,
		n.Text(t, crioFile)).Crio.Network.PluginDirs; !slices.Equal(dirs, []string{"/opt/cni/bin"}) {
		t.Errorf("the plugin folders are %q", dirs)
	}
	wantLines(t, n.Text(t, "/etc/crio/crio.conf.d/10-crio.conf"),
		`signature_policy = "`+policy+`"`, "[crio.runtime.runtimes.runc]")
	wantLines(t, n.Text(t, policy), `{"default": [{"type": "insecureAcceptAnything"}]}`)
	const strict = `{"default": [{"type": "reject"}]}`
	wantLines(t, renderDownload(t, "files: [{path: "+policy+", inline: '"+strict+"'}]").Text(t, policy), strict)
	// The package has both.
	wantAbsent(t, render(t, "")["master"], policy, "/etc/crio/crio.conf.d/10-")
}

func TestShortNamesMeanDockerHub(t *testing.T) {
	for _, n := range []*nodetest.Node{render(t, "")["master"], renderDownload(t, "")} {
		wantLines(t, n.Text(t, searchFile), `unqualified-search-registries = ["docker.io"]`)
	}
	const own = `storage: {files: [{path: /etc/containers/registries.conf, overwrite: true, ` +
		`contents: {inline: 'unqualified-search-registries = []'}}]}`
	wantAbsent(t, renderWith(t, "", own, ""), searchFile)
}
