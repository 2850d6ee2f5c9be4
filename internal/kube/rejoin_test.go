//go:build real

package kube_test

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/cli"
	"github.com/imgforge/imgforge/internal/nodetest"
)

func imgforge(t *testing.T, status int, dir string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if got := cli.Run(t.Context(), append([]string{"-C", dir}, args...), &out, &errs); got != status {
		t.Fatalf("%q: exit status %d, want %d\n%s%s", args, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func (m machine) etcd(t *testing.T, path, body string) string {
	t.Helper()
	const pki = "/etc/kubernetes/pki/etcd/"
	return m.run(t, "curl", "--silent", "--show-error", "--fail", "--data", body, "--cacert", pki+"ca.crt",
		"--cert", pki+"healthcheck-client.crt", "--key", pki+"healthcheck-client.key", "https://127.0.0.1:2379/v3/"+path)
}

func (m machine) members(t *testing.T) string {
	t.Helper()
	return strings.Join(regexp.MustCompile(`"ID": *"\d+"`).FindAllString(m.etcd(t, "cluster/member/list", `{"linearizable":true}`), -1), " ")
}

// beforeKubelet runs what systemd would before it starts the kubelet.
func (m machine) beforeKubelet(t *testing.T) *process {
	t.Helper()
	_, command, _ := strings.Cut(m.read(t, "/etc/systemd/system/kubelet.service.d/20-imgforge-rejoin.conf"), "ExecStartPre=/usr/bin/")
	return m.start(t, strings.Fields(command)...)
}

func TestRealWipedMasterRejoins(t *testing.T) {
	t.Parallel()
	const mayStart, key = "etcd may start", `{"key":"a2V5"}`
	dir := nodetest.Project(t, map[string]string{"cluster.yaml": threeMasters})
	nodes, link := nodetest.Render(t, dir), newNetwork(t)
	m1, m2, dead := link.boot(t, nodes["m1"], "192.0.2.11/24"), link.boot(t, nodes["m2"], "192.0.2.12/24"), link.boot(t, nodes["m3"], "192.0.2.13/24")
	a, b, c := m1.startPod(t, "etcd"), m2.startPod(t, "etcd"), dead.startPod(t, "etcd")
	m1.awaitPod(t, "etcd", a)
	dead.awaitPod(t, "etcd", c)
	m1.etcd(t, "kv/put", `{"key":"a2V5","value":"cHJlY2lvdXM="}`)
	first := m1.members(t)
	a.stop()
	b.stop()
	c.stop()
	dead.shell(t, "ip link delete eth0")
	ignition, _ := imgforge(t, 0, dir, "render", "--node=m3", "--rejoin", "--stdout")
	m3 := link.boot(t, nodetest.Parse(t, []byte(ignition)), "192.0.2.13/24")

	// Even if it were started too soon, it would form no cluster of its own.
	alone := m3.startPod(t, "etcd")
	alone.says(t, "cannot fetch cluster info")
	<-alone.exited
	if _, err := os.Stat(m3.path("/var/lib/etcd/member/wal")); err == nil {
		t.Fatal("etcd has made a log by itself")
	}

	a = m1.startPod(t, "etcd")
	gate := m3.beforeKubelet(t)
	gate.says(t, "waiting for an etcd cluster with a quorum")
	b = m2.startPod(t, "etcd")

	// The power fails after each step.
	gate.says(t, "removing")
	gate.until(t, "the removal", func() bool { return m1.members(t) != first })
	gate.stop()
	m3.beforeKubelet(t).says(t, mayStart)
	replaced := m1.members(t)
	untouched := func(when string) {
		t.Helper()
		gate := m3.beforeKubelet(t)
		if gate.says(t, mayStart); strings.Contains(gate.output(), "removing") || m2.members(t) != replaced {
			t.Fatalf("%s, the member was replaced again:\n%s", when, gate.output())
		}
	}
	if replaced == first || strings.Count(replaced, "ID") != 3 {
		t.Fatalf("the members were %s, and are %s", first, replaced)
	}
	untouched("before etcd's first start")
	c = m3.startPod(t, "etcd")
	c.until(t, "etcd's log", func() bool { _, err := os.Stat(m3.path("/var/lib/etcd/member/wal")); return err == nil })
	c.stop()
	untouched("with a log that has just begun")

	c = m3.startPod(t, "etcd")
	m3.awaitPod(t, "etcd", c)
	a.stop() // so that the new member is part of the quorum
	m3.awaitPod(t, "etcd", c)
	contains(t, m3.etcd(t, "kv/range", key), "cHJlY2lvdXM=")
	untouched("with data")

	// A later apply gives it the ordinary manifest.
	c.stop()
	m3.write(t, manifests+"etcd.yaml", nodes["m3"].Text(t, manifests+"etcd.yaml"))
	m3.awaitPod(t, "etcd", m3.startPod(t, "etcd"))
	m2.awaitPod(t, "etcd", b)
	contains(t, m3.etcd(t, "kv/range", key), "cHJlY2lvdXM=")
}
