//go:build lab

package lab_test

import (
	"os"
	"path/filepath"
	"testing"
)

// removeWorker is the last part of TestLabApply.
func removeWorker(t *testing.T, p pair) {
	p.cluster.runWorkload("w1")
	p.m1.Must("kubectl create poddisruptionbudget workload --selector=app=workload --min-available=1")
	p.imgforge(0, "render")
	contains(t, p.imgforge(1, "remove m1 --yes"), "the only listed master")
	contains(t, p.imgforge(1, "remove w9 --yes"), "unknown-node")
	contains(t, p.imgforge(1, "remove w1"), "Evict its pods", "not-confirmed")
	contains(t, p.imgforge(3, "remove w1 --yes --timeout=3s"), "is held by its disruption budget", "stays cordoned")
	p.w1.Must("systemctl is-active kubelet; crictl ps --name='^a$' --quiet | grep .")

	p.m1.Must("kubectl delete poddisruptionbudget workload")
	hostKey := p.read("out/known_hosts")
	contains(t, p.imgforge(0, "remove w1 --yes"), "w1 is removed", "cluster.yaml still lists w1")
	contains(t, p.m1.Must("kubectl get nodes --output=name"), "!w1")
	contains(t, p.w1.Must("systemctl is-enabled kubelet || true; crictl ps --quiet | wc -l"), "disabled\n0")
	if _, err := os.Stat(filepath.Join(p.dir, "out/w1.ign")); err == nil {
		t.Error("its config is still there")
	}
	contains(t, p.imgforge(0, "render"), "w1 has new keys")
	if p.read("out/known_hosts") == hostKey {
		t.Error("it has its host key again")
	}
}

// First goes a dead master that cluster.yaml has dropped, and then a running one that it lists.
func TestLongThreeMastersBecomeOne(t *testing.T) {
	c, w := running(t)
	c.awaitReady(threeMasters...)
	c.awaitServing(threeMasters...)
	c.cutPower("m3")
	contains(t, c.imgforge(1, "remove m2 --yes"), "without m2, etcd would have no quorum", "m3 is not healthy")
	c.edit("cluster.yaml", nodesYAML(threeMasters), nodesYAML([]string{"m1", "m2"}))
	contains(t, c.imgforge(0, "remove m3 --yes"), "Leave the machine as it is", "Remove its etcd member, which leaves 2")
	c.awaitVoters("m1", "m2")
	contains(t, c.imgforge(0, "remove m1 --yes"), "Stop Kubernetes on it", "which leaves 1")
	w.verify("m2")
	c.awaitOneHolder("m1", "m2")
	contains(t, c.nodes["m2"].Must("kubectl get nodes --output=name"), "m2", "!m1", "!m3")
}

func TestLongMasterIsReplacedUnderAnotherName(t *testing.T) {
	c, w := running(t)
	c.awaitReady(threeMasters...)
	after := []string{"m2", "m3", "m4"}
	c.edit("cluster.yaml", nodesYAML(threeMasters), nodesYAML(after))
	c.render("m4")
	c.powerOn("m4")
	c.awaitVoters("m1", "m2", "m3", "m4")
	c.awaitServing("m4")

	for _, phase := range []string{"stop serving", "leave etcd", "stay out", "delete the Node"} {
		c.killAt("remove m1 --yes", "m1: "+phase)
	}
	c.imgforge(0, "remove m1 --yes")
	c.imgforge(0, "apply --all --yes")
	c.cutPower("m1")
	c.powerOn("m1")
	c.nodes["m1"].Await("systemctl is-active multi-user.target")
	contains(t, c.nodes["m1"].Must("systemctl is-active kubelet keepalived || true"), "inactive\ninactive")
	w.verify(after...)
	c.awaitOneHolder("m1", "m2", "m3", "m4")
	contains(t, c.nodes["m2"].Must("kubectl get nodes --output=name"), "m4", "!m1")
	contains(t, c.imgforge(0, "etcd members"), "m4", "!m1")
}
