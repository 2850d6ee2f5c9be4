//go:build real

package kube_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/apply/applytest"
	"github.com/imgforge/imgforge/internal/nodetest"
)

func configMap(name, data string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {" + data + "}}\n"
}

// TestRealObjectsAfterTheFirstBoot has a real API server, and stand-ins for the rest of the node.
func TestRealObjectsAfterTheFirstBoot(t *testing.T) {
	t.Parallel()
	dir := nodetest.Project(t, map[string]string{
		"cluster.yaml":  "version: 1\nkubernetes: {version: 1.34.3}\n" + strings.TrimPrefix(twoNodes, "\nversion: 1\n"),
		"addons/a.yaml": configMap("changed", "a: old, dropped: x") + configMap("deleted", "a: old") + configMap("pruned", ""),
		"addons/c.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: stays, namespace: stray}}",
		"addons/b.json": `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "listed"}}]}`,
	})
	project, node := applytest.RootAt(t, dir), nodetest.Render(t, dir)["m1"]
	m := newNetwork(t).boot(t, node, "192.0.2.11/24")
	for _, name := range []string{"etcd", "kube-apiserver"} {
		m.awaitPod(t, name, m.startPod(t, name))
	}
	boot := func() string {
		unit := m.startUnit(t, applyUnit)
		defer unit.stop()
		unit.says(t, applied)
		return unit.output()
	}
	has := func(want string) {
		t.Helper()
		got := m.admin(t, "get configmaps --output=jsonpath={.items[*]['.metadata.name','.data']}")
		if got != want {
			t.Errorf("the cluster has %s, want %s", got, want)
		}
	}
	boot()
	m.admin(t, "delete configmap deleted listed")
	m.admin(t, `patch configmap changed --patch={"data":{"theirs":"y"}}`)

	m.tmpfiles(t)
	m.write(t, "/tmp/node.yaml", "{apiVersion: v1, kind: Node, metadata: {name: m1}, status: {conditions: [{type: Ready, status: 'True'}]}}")
	m.admin(t, "create --validate=false --filename=/tmp/node.yaml")
	root, key := applytest.Boot(t, m.root, node, "1.34.3"), applytest.NewKey(t)
	must(t, os.Remove(root.Path("/fake/bin/kubectl")))
	server := applytest.Serve(t, root.Read(applytest.HostKey), func() string { return key.Public }, func(line string) *exec.Cmd {
		return m.with("PATH=/fake/bin:/programs:/usr/bin:/bin").command(context.Background(), "sh", "-c", line)
	})
	apply := func(status int) string {
		t.Helper()
		stdout, stderr := imgforge(t, status, dir, "apply", "--node=m1", "--yes", "--prune", "--settle=0", "--ssh-key", key.File, "--address", server.Address)
		return stdout + stderr
	}

	good := configMap("changed", "a: new") + configMap("deleted", "a: new") + configMap("added", "")
	project.Write("addons/a.yaml", good+configMap("Bad_Name", ""))
	contains(t, apply(1), "m1 was rolled back: the API refuses ConfigMap Bad_Name")
	has(`changed pruned {"a":"old","dropped":"x","theirs":"y"}`)

	// As in a cluster of the first release, which has no list of its objects.
	m.admin(t, "delete configmap imgforge-objects --namespace=kube-system")
	project.Write("addons/a.yaml", good)
	project.Write("addons/c.yaml", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: stays}}")
	contains(t, apply(0), "ConfigMap deleted was deleted from the cluster, and stays deleted")
	has(`added changed {"a":"new","theirs":"y"}`)
	m.admin(t, "get clusterrole stays")

	// A master that boots another set creates only what the cluster never had.
	project.Write("addons/a.yaml", configMap("first", "")+good)
	for path, file := range nodetest.Render(t, dir)["m1"].Files {
		m.write(t, path, file.Text)
	}
	if out := boot(); strings.Count(out, "created") != 1 {
		t.Errorf("want one new object:\n%s", out)
	}
	has(`added changed first {"a":"new","theirs":"y"}`)
}
