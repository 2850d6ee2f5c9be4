//go:build lab

package lab_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/testdata/rig"
)

// wantHardened asks a running worker, and a pod on it, for the secure defaults of a new cluster.
func (c *cluster) wantHardened(worker, pod string) {
	c.t.Helper()
	m1 := c.nodes["m1"]
	contains(c.t, m1.Must("kubectl exec "+pod+" -- cat /proc/1/status"), "Seccomp:\t2")
	contains(c.t, m1.Must("! kubectl get --raw=/api/v1/nodes/"+worker+"/proxy/debug/pprof/cmdline 2>&1"), "MethodNotAllowed")
	contains(c.t, m1.Must("! kubectl run intruder --image="+rig.ToolboxImage+" --privileged 2>&1"), "violates PodSecurity")
	contains(c.t, c.nodes[worker].Must("systemd-inhibit --list --no-pager"), "Kubelet needs time")
	// 384 MiB for the OS, and the 100 MiB at which the kubelet evicts.
	reserved := m1.Must("kubectl get node " + worker +
		` --output=json |
		jq '[.status.capacity, .status.allocatable | .memory | rtrimstr("Ki") | tonumber] | (.[0] - .[1]) / 1024'`)
	if strings.TrimSpace(reserved) != "484" {
		c.t.Errorf("%s MiB of %s are kept from pods", reserved, worker)
	}
}

func TestLongPodsStopInOrderAtAShutdown(t *testing.T) {
	c := newCluster(t, "m1", "w1")
	c.powerOn("m1", "w1")
	c.awaitReady("m1", "w1")
	m1 := c.nodes["m1"]
	// The pod takes three seconds to stop, and then exits with a status that no signal gives.
	m1.Await(`kubectl run workload --image=` + rig.ToolboxImage +
		` --restart=Never --overrides='{"spec":{"nodeName":"w1"}}' --command -- ` +
		`sh -c 'trap "sleep 3; exit 42" TERM; echo up; while :; do sleep 1; done'`)
	m1.Await("kubectl logs workload | grep up")

	c.nodes["w1"].Must("systemd-run --on-active=1 systemctl poweroff")
	contains(t,
		m1.Await("kubectl get pod workload --output=json | jq -e '.status | select(.containerStatuses[0].state.terminated)'"),
		"imminent node shutdown", `"exitCode": 42`)
}

func TestLongALateMasterDoesNotWaitOutTheBackOff(t *testing.T) {
	c := newCluster(t, threeMasters...)
	c.powerOn(threeMasters...)
	c.awaitVoters(threeMasters...)
	c.awaitServing(threeMasters...)
	c.cutPower(threeMasters...)

	m1 := c.nodes["m1"]
	c.powerOn("m1")
	m1.Await("crictl ps --quiet --name=etcd | grep .")
	etcd := m1.Must("crictl ps --quiet --name=etcd")
	const backOff = "journalctl --boot --unit=kubelet | grep 'restarting " +
		"failed container=kube-apiserver' | grep --max-count=1 'back-off "
	m1.Await(backOff + "1m20s'")
	m1.Await(backOff + "2m40s'")

	c.powerOn("m2")
	c.awaitServing("m1")
	contains(t, m1.Must("journalctl --boot --unit=imgforge-etcd-watch"), "without further delay")
	if now := m1.Must("crictl ps --quiet --name=etcd"); now != etcd {
		t.Errorf("etcd was restarted while it waited for a quorum: it ran as %s, and runs as %s", etcd, now)
	}
}
