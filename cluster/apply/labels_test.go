package apply

import (
	"archive/tar"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/render/nodestate"
)

func registering(labels, taints string) []nodestate.Item {
	return []nodestate.Item{
		file(diff.LabelsFile, `KUBELET_KUBEADM_ARGS="--hostname-override=w1 --node-labels=`+labels+"\"\n"),
		file(diff.TaintsFile, "kind: KubeletConfiguration\nregisterWithTaints: ["+taints+"]\n"),
	}
}

func planOf(node observed, wanted ...nodestate.Item) *Plan {
	client := &Client{Login: cluster.Login{User: "ops"}}
	return client.newPlan(&cluster.Target{Name: "w1", Wanted: stateOf(wanted...)}, node)
}

func wantLabels(t *testing.T, p *Plan, want ...string) {
	t.Helper()
	if got := p.describeLabels(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheLabelsAndTaintsThatTheProjectChangesAreSent(t *testing.T) {
	node := having(registering("same=1,rack=a,role.node.kubernetes.io/edge=",
		"{key: same, effect: NoExecute}, {key: gpu, value: a, effect: NoSchedule}")...)
	p := planOf(node, registering("same=1,rack=b,new=", "{key: same, effect: NoExecute}, {key: gpu, effect: NoExecute}")...)
	wantLabels(t, p, "set the label new=", "remove the label node-role.kubernetes.io/edge", "set the label rack=b",
		"remove the label role.node.kubernetes.io/edge", "set the taint gpu:NoExecute", "remove the taint gpu:NoSchedule")
	if p.Cost != diff.Nothing {
		t.Errorf("the change takes a %s", p.Cost)
	}
}

func TestALabelThatWasWrittenIntoTheFileByHandStays(t *testing.T) {
	wanted := registering("rack=a", "")
	node := having(registering("rack=a,theirs=1", "")...)
	node.recorded = stateOf(wanted...)
	wantLabels(t, planOf(node, wanted...))
}

func TestUnsentLabelsAreSentByTheNextApply(t *testing.T) {
	second := registering("rack=b", "")
	text, err := planOf(having(registering("rack=a,gone=1", "{key: gpu, effect: NoSchedule}")...), second...).unsent()
	if err != nil {
		t.Fatal(err)
	}
	node := having(second...)
	if node.unsent, err = parseUnsent(nodeFile{new(tar.Header), text}); err != nil {
		t.Fatal(err)
	}
	p := planOf(node, second...)
	wantLabels(t, p, "remove the label gone", "set the label rack=b", "remove the taint gpu:NoSchedule")
	if !p.Pending() {
		t.Error("the node counts as up to date")
	}
}

func TestTheTaintsOfOthersStay(t *testing.T) {
	theirs := corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoExecute}
	taints := []corev1.Taint{{Key: "gpu", Effect: "NoSchedule"}, theirs, {Key: "rack", Value: "a", Effect: "NoSchedule"}}
	got := changedTaints(taints, []LabelChange{{Key: "gpu:NoSchedule", Removed: true}, {Key: "rack:NoSchedule", Value: "b"}})
	if !slices.Equal(got, []corev1.Taint{theirs, {Key: "rack", Value: "b", Effect: "NoSchedule"}}) {
		t.Errorf("got %v", got)
	}
}

func TestANodeThatLacksTheProjectsLabelsGetsThemButNoTaint(t *testing.T) {
	files := registering("rack=a,zone=b,same=c,node.kubernetes.io/exclude-from-external-load-balancers=",
		"{key: starting, value: a, effect: NoExecute}, {key: gpu, effect: NoSchedule}")
	p := planOf(having(files...), files...)
	var node corev1.Node
	node.Labels = map[string]string{"zone": "old", "same": "c"}
	node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: "NoSchedule"}}
	p.compareLabels(node)
	wantLabels(t, p, "set the label rack=a", "set the label zone=b")
	if len(p.Notes) != 1 || !strings.HasSuffix(p.Notes[0], "node w1 starting=a:NoExecute`") {
		t.Errorf("the notes are %q", p.Notes)
	}
}
