//go:build real

package inventory

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

// asText makes every scalar text, as only Ansible gives INI values a type.
func asText(n *yaml.Node) any {
	if n.Kind == yaml.ScalarNode {
		if lower := strings.ToLower(n.Value); lower == "true" || lower == "false" {
			return lower
		} else if n.ShortTag() == "!!null" {
			return nil
		}
		return n.Value
	}
	parts := map[any]any{}
	for i, item := range n.Content {
		if n.Kind == yaml.SequenceNode {
			parts[i] = asText(item)
		} else if i%2 == 1 {
			parts[n.Content[i-1].Value] = asText(item)
		}
	}
	return parts
}

// compareWithAnsible has ansible-inventory judge each host's groups and variables.
func compareWithAnsible(t *testing.T, file string) {
	a := newAnsible()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	plugin := "ini"
	if strings.HasSuffix(file, "ml") {
		plugin = "yaml"
		a.readYAML(file, data)
	} else {
		a.readINI(file, string(data))
	}
	a.readVariableFiles(filepath.Dir(file))
	if a.problems.HasErrors() {
		t.Fatal(a.problems)
	}
	cmd := exec.Command("ansible-inventory", "-i", file, "--list")
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+t.TempDir(),
		"ANSIBLE_INVENTORY_ENABLED="+plugin, "ANSIBLE_INVENTORY_UNPARSED_FAILED=true")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	var listed map[string]struct {
		Hosts, Children []string
		Hostvars        map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(output, &listed); err != nil {
		t.Fatal(err)
	}
	theirs := map[string][]string{}
	var walk func(group string, above []string)
	walk = func(group string, above []string) {
		above = append(slices.Clone(above), group)
		for _, host := range listed[group].Hosts {
			theirs[host] = slices.Compact(slices.Sorted(slices.Values(append(theirs[host], above...))))
		}
		for _, child := range listed[group].Children {
			walk(child, above)
		}
	}
	walk("all", nil)
	ours := map[string][]string{}
	for _, h := range a.hosts {
		for _, g := range a.groupsOf(h) {
			ours[h.name] = append(ours[h.name], g.name)
		}
		slices.Sort(ours[h.name])
		got, want := map[string]any{}, map[string]any{}
		for name, v := range a.variablesOf(h) {
			got[name] = asText(v.value)
		}
		for name, raw := range listed["_meta"].Hostvars[h.name] {
			var document yaml.Node
			if err := yaml.Unmarshal(raw, &document); err != nil {
				t.Fatal(err)
			}
			want[name] = asText(document.Content[0])
		}
		for _, name := range slices.Compact(
			slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(got)), maps.Keys(want))))) {
			if !reflect.DeepEqual(got[name], want[name]) {
				t.Errorf("%s of %s is %v; Ansible has %v", name, h.name, got[name], want[name])
			}
		}
	}
	if !reflect.DeepEqual(ours, theirs) {
		t.Errorf("hosts and groups:\n%v\nAnsible has\n%v", ours, theirs)
	}
}

func TestRealAnsibleAgrees(t *testing.T) {
	// Ansible takes this MAC address for a number in base 60; imgforge keeps what was meant.
	yamlSample, err := os.ReadFile("testdata/yaml/hosts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir := nodetest.Project(t, map[string]string{
		"hosts.yaml": strings.Replace(string(yamlSample), "52:54:00:00:00:01", `"52:54:00:00:00:01"`, 1),
		"odd/hosts": "solo x=1\n; remark\n[a] # remark\nr[1:2]-[y:B] x='two words' y=\"'quoted'\" # z=3\n" +
			"[2001:db8::1]:22\n2001:db8::2\nn[:2]\np[1:2]:2222\n[b]\nn1\n[c:children]\nb # remark\n" +
			"[a:vars]\nv = a\nw=text # kept\nq=\"text\" # dropped\nnumber=5 # dropped\n" +
			"[b:vars]\nv=b\n[c:vars]\nv=c\nu=c\n[ungrouped:vars]\nv=none\n",
		"odd/group_vars/all":       "u: all\n",
		"odd/group_vars/a/1.yml":   "f: first\nx: group\n",
		"odd/group_vars/a/2.json":  `{"f": "second"}`,
		"odd/group_vars/a/3.txt":   "f: passed over\n",
		"odd/host_vars/solo.yaml":  "x: file\n",
		"odd/host_vars/n2/any.yml": "v: [1, {k: true}]\n",
	})
	for _, file := range []string{"testdata/kubespray/inventory.ini", dir + "/hosts.yaml", dir + "/odd/hosts"} {
		t.Run(filepath.Base(file), func(t *testing.T) { compareWithAnsible(t, file) })
	}
}

// The expected values are model-labelled, from reading each inventory.
func TestRealPublicInventories(t *testing.T) {
	const needsEndpoint, needsAddresses = "workers need an endpoint", "needs a fixed address"
	samples := map[string]struct {
		masters, workers int
		needs            string // to render
		holds            string
	}{
		"kubespray-heketi/inventory.yml":          {1, 3, needsEndpoint, "schedulableMasters: true"},
		"kubespray-offline/hosts.yaml":            {1, 1, "", "address: 192.168.56.62/24"},
		"kubespray-v2.10-local/hosts.ini":         {1, 0, "", "name: node1"},
		"kubespray-v2.15-docs/inventory.ini":      {2, 4, "2 masters need an endpoint", "address: 10.3.0.6/24"},
		"kubespray-v2.15-sample/inventory.ini":    {1, 0, "", "podCIDR: 10.233.64.0/18"},
		"kubespray-v2.24-docs/inventory.ini":      {2, 4, "2 masters need an endpoint", "address: 10.3.0.6/24"},
		"kubespray-v2.3-tests/local-tests.cfg":    {1, 0, "", "name: node1"},
		"kubespray-v2.31-local/hosts.ini":         {1, 0, "", "name: node1"},
		"kubespray-v2.31-sample/inventory.ini":    {1, 0, "", "kubeProxy: ipvs"},
		"openshift-3.11-example/hosts":            {3, 4, needsAddresses, "endpoint: ose3-lb.test.example.com"},
		"openshift-3.11-glusterfs-external/hosts": {1, 3, needsEndpoint, "schedulableMasters: true"},
		"openshift-3.11-glusterfs/hosts":          {1, 3, needsEndpoint, "schedulableMasters: true"},
		"openshift-3.11-localhost/hosts":          {1, 0, "", "serviceCIDR: 172.30.0.0/16"},
		"openshift-3.6-origin/hosts":              {3, 2, needsAddresses, "labels: {region: primary, zone: default}"},
		"openshift-4-example/hosts":               {0, 6, "workers and no master", "name: mycluster-worker-6.example.com"},
	}
	root := filepath.Join(os.Getenv("IMGFORGE_PUBLIC"), "inventory")
	if folders, err := os.ReadDir(root); err != nil || len(folders) != len(samples) {
		t.Fatalf("%d inventories, and values for %d: %v", len(folders), len(samples), err)
	}
	for name, want := range samples {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(root, name)
			result, dir := mustRead(t, file), t.TempDir()
			if masters := strings.Count(body(result), "role: master"); masters != want.masters ||
				result.Nodes-masters != want.workers {
				t.Errorf("%d masters among %d nodes", masters, result.Nodes)
			}
			wantAll(t, string(result.Files["cluster.yaml"]), want.holds, want.needs)
			if _, err := result.Write(t.Context(), dir); err != nil {
				t.Fatal(err)
			}
			if want.needs == "" {
				if rendered := nodetest.Render(t, dir); len(rendered) < result.Nodes {
					t.Errorf("%d nodes were rendered", len(rendered))
				}
			} else if err := selectWorkers(dir); err == nil || !strings.Contains(err.Error(), want.needs) {
				t.Errorf("render says %v", err)
			}
			if name == "openshift-3.6-origin/hosts" { // today's Ansible wants its group nfs defined
				data, _ := os.ReadFile(file)
				file = saved(t, "hosts", string(data)+"\n[nfs]\n")
			}
			compareWithAnsible(t, file)
		})
	}
}

func selectWorkers(dir string) error {
	w, err := render.Open(dir, dir, time.Now())
	if err == nil {
		defer w.Close()
		_, err = w.Select("worker", "")
	}
	return err
}
