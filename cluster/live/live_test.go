package live

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/etcd"
)

func reportOn(target cluster.Target) *Report {
	return &Report{Nodes: []*Node{{Name: "n", target: &target}}}
}

func TestReadiness(t *testing.T) {
	type conditions = []corev1.NodeCondition
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
	for want, c := range map[string]struct {
		name       string
		conditions conditions
	}{
		"Ready []":                    {"n", conditions{ready, {Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse}}},
		"Ready [it has DiskPressure]": {"n", conditions{ready, {Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}}},
		"NotReady [it is not Ready: silent]": {"n",
			conditions{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Message: "silent"}}},
		"Unregistered [it is not registered with the cluster]": {"other", conditions{ready}},
	} {
		var object corev1.Node
		object.Name, object.Status.Conditions, object.Spec.Unschedulable = c.name, c.conditions, true
		r := reportOn(cluster.Target{Kubernetes: true})
		r.addReadiness([]corev1.Node{object})
		if got := fmt.Sprint(r.Nodes[0].Ready, " ", r.Nodes[0].Problems); got != want || r.Healthy() != (want == "Ready []") {
			t.Errorf("got %s, want %s; healthy: %t", got, want, r.Healthy())
		}
	}
	r := reportOn(cluster.Target{})
	r.addReadiness(nil)
	if !r.Healthy() {
		t.Error("a node without Kubernetes is expected to register")
	}
}

func TestEtcd(t *testing.T) {
	own := etcd.Member{Name: "n", Listed: true, Healthy: true}
	for _, c := range []struct {
		state   etcd.MasterState
		members []etcd.Member
		want    string
		healthy bool
	}{
		{etcd.InQuorum, []etcd.Member{own}, "healthy", true},
		{etcd.Unreachable, []etcd.Member{own}, "healthy", true},
		{etcd.InQuorum, []etcd.Member{own, {Name: "unlisted", Healthy: true}}, "healthy", false},
		{etcd.NoQuorum, []etcd.Member{{Name: "n", Listed: true}}, "unhealthy", false},
		{etcd.NoQuorum, []etcd.Member{{Name: "n", Listed: true, Learner: true}}, "joining", false},
		{etcd.Empty, []etcd.Member{{Name: "other", Listed: true, Healthy: true}}, "not-a-member", false},
		{etcd.NoQuorum, nil, "no-quorum", false},
		{etcd.Unreachable, nil, "", false},
	} {
		r := reportOn(cluster.Target{Master: true})
		r.Etcd = &etcd.Status{Members: c.members, Masters: []etcd.MasterReport{{Name: "n", State: c.state}}}
		r.addEtcd()
		if r.Nodes[0].Etcd != c.want || r.Healthy() != c.healthy {
			t.Errorf("%+v: got %q, and the problems %q %q", c, r.Nodes[0].Etcd, r.Nodes[0].Problems, r.Problems)
		}
	}
}
