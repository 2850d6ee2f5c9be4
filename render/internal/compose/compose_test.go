package compose_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

const sshKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBZ+YIjDllKjWf7rEGapc2teoo4NvIXyIGYz7AlqFuNI ops@example.com"

// render renders a cluster.yaml, less its version, in a project that also has the plain role bastion.
func render(t *testing.T, cluster string) map[string]*nodetest.Node {
	t.Helper()
	return nodetest.Render(t, nodetest.Project(t, map[string]string{
		"cluster.yaml":          "version: 1\n" + cluster,
		"profiles/bastion.yaml": "version: 1\n",
		"profiles/pool.yaml":    "version: 1\nextends: worker\n",
	}))
}

// everyKind has masters with a VIP, a worker, a pool and a plain machine.
func everyKind(t *testing.T, runtime string) map[string]*nodetest.Node {
	t.Helper()
	return render(t, `
kubernetes: {endpoint: 192.0.2.10, vip: true, runtime: `+runtime+`}
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
proxy: {http: "http://proxy.example.com:3128", noProxy: [.example.com]}
timeServers: [ntp.example.com, 192.0.2.123]
registryMirrors:
  registry.example.com: ["https://mirror.example.com/cache/", "HTTP://192.0.2.5:5000", mirror.example.com/cache]
nodes:
- {name: m1, role: master, address: 192.0.2.11/24}
- {name: m2, role: master, address: 192.0.2.12/24}
- {name: m3, role: master, address: 192.0.2.13/24}
- {name: w1, role: worker, address: 192.0.2.21/24}
- {name: b1, role: bastion}
`)
}

var runtimes = []string{"crio", "containerd"}

func trimmedLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// wantLines checks that text has each of the lines, whatever their indent.
func wantLines(t *testing.T, text string, want ...string) {
	t.Helper()
	for _, line := range want {
		if !slices.Contains(trimmedLines(text), line) {
			t.Errorf("no line %q in:\n%s", line, text)
		}
	}
}

func wantAbsent(t *testing.T, n *nodetest.Node, paths ...string) {
	t.Helper()
	for path := range n.Files {
		if slices.ContainsFunc(paths, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
			t.Errorf("the node has %s", path)
		}
	}
}

// wantUnits checks that units are "enabled", "masked" or neither ("").
func wantUnits(t *testing.T, n *nodetest.Node, want string, names ...string) {
	t.Helper()
	states := map[string]string{}
	for _, unit := range n.Config.Systemd.Units {
		if unit.Mask != nil && *unit.Mask {
			states[unit.Name] = "masked"
		} else if unit.Enabled != nil && *unit.Enabled {
			states[unit.Name] = "enabled"
		}
	}
	for _, name := range names {
		if states[name] != want {
			t.Errorf("%s is %q, want %q", name, states[name], want)
		}
	}
}

// documented returns the complete cluster.yaml examples of the manual's page on networking.
func documented(t *testing.T) (examples []string) {
	t.Helper()
	page, err := os.ReadFile("../../../docs/reference/networking.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```yaml\n# cluster.yaml\nversion: 1\n(.*?)```").
		FindAllStringSubmatch(string(page), -1) {
		examples = append(examples, match[1])
	}
	if len(examples) == 0 {
		t.Fatal("the page has no examples")
	}
	return examples
}

func TestDocumentedExamplesRender(t *testing.T) {
	for _, example := range documented(t) {
		nodes := render(t, example)
		if nodes["m1"] == nil {
			t.Errorf("m1 is not rendered from:\n%s", example)
		}
	}
}
