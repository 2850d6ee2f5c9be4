package diff

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodestate"
	"github.com/imgforge/imgforge/render/nodetest"
)

func TestOnlyTheReadersOfAFileRestart(t *testing.T) {
	state := nodestate.State{}
	master := nodetest.Render(t, nodetest.Project(t, map[string]string{"cluster.yaml": "version: 1\n"}))["master"]
	for _, pod := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		name := "/etc/kubernetes/manifests/" + pod + ".yaml"
		state[name] = nodestate.Item{Kind: nodestate.File, Name: name}.With(master.Text(t, name))
	}
	for file, want := range map[string]string{
		"pki/apiserver.crt": "", "pki/apiserver-etcd-client.key": "", "pki/apiserver-kubelet-client.crt": "",
		"pki/front-proxy-client.crt": "", "pki/etcd/peer.crt": "", "admin.conf": "",
		"pki/ca.crt":                "kube-apiserver kube-controller-manager",
		"pki/front-proxy-ca.crt":    "kube-apiserver kube-controller-manager",
		"pki/sa.key":                "kube-apiserver kube-controller-manager",
		"pki/sa.pub":                "kube-apiserver",
		"pki/etcd/ca.crt":           "etcd kube-apiserver",
		"pki/webhook-ca.crt":        "kube-apiserver kube-controller-manager", // a file that a flag names may name it
		"apiserver/encryption.yaml": "kube-apiserver",
		"scheduler.conf":            "kube-scheduler",
	} {
		item := nodestate.Item{Kind: nodestate.File, Name: "/etc/kubernetes/" + file}
		restarts := newEffects(state, state).ofPath(item.Name, item).Restarts
		if got := strings.ReplaceAll(strings.Join(restarts, " "), "pod/", ""); got != want {
			t.Errorf("%s restarts %q, want %q", file, got, want)
		}
	}
}

func TestTheKubeletRestartsForMoreThanLabelsAndTaints(t *testing.T) {
	for _, c := range []struct {
		file, before, after string
		want                Cost
	}{
		{LabelsFile, `A="--v=1"`, `A="--v=1 --node-labels=a=b"`, Nothing},
		{LabelsFile, `A="--v=1 --node-labels=a=c"`, `A="--v=2 --node-labels=a=b"`, Restart},
		{TaintsFile, "maxPods: 1\n", "registerWithTaints:\n- key: a\nmaxPods: 1\n", Nothing},
		{TaintsFile, "maxPods: 1\n", "registerWithTaints:\n- key: a\nmaxPods: 2\n", Restart},
	} {
		item := nodestate.Item{Kind: nodestate.File, Name: c.file}
		change := Change{Name: c.file, Action: Changed, Before: item.With(c.before), After: item.With(c.after)}
		if got := newEffects(nil, nil).of(change, false).Cost; got != c.want {
			t.Errorf("%+v takes %s", c, got)
		}
	}
}
