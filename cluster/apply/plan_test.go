package apply

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodestate"
)

func TestARebuiltExtensionIsKeptAndNoOtherProvision(t *testing.T) {
	for _, payload := range []bool{true, false} {
		old := nodestate.Item{Kind: nodestate.Provision,
			Name: "file /var/lib/extensions/imgforge.raw", Payload: payload}.With("old")
		target := &cluster.Target{Name: "w1", Payload: layers.PayloadExtension,
			Wanted: nodestate.State{old.Key(): old.With("new")}}
		p := newPlan(target, observed{recorded: nodestate.State{old.Key(): old}}, false)
		if refused, noted := len(p.Refusals) > 0, strings.Contains(strings.Join(p.Notes, ""),
			"keeps the extension"); refused == payload || noted != payload {
			t.Errorf("of the payload: %t; refusals %v, notes %q", payload, p.Refusals, p.Notes)
		}
	}
}

func file(path, text string) nodestate.Item {
	return nodestate.Item{Kind: nodestate.File, Name: path, Mode: 0o644, Owner: nodestate.Root}.With(text)
}

func stateOf(items ...nodestate.Item) nodestate.State {
	s := nodestate.State{}
	for _, item := range items {
		s[item.Key()] = item
	}
	return s
}

// having returns a node that has files, and a record of them.
func having(items ...nodestate.Item) observed {
	o := observed{facts: facts{}, files: map[string]nodeFile{}, recorded: stateOf(items...)}
	for _, item := range append(items, file(nodestate.RecordPath, o.recorded.Record())) {
		o.files[item.Name] = nodeFile{&tar.Header{Mode: int64(item.Mode)}, item.Text}
	}
	return o
}

// A live boot has its programs from an extension, with files that the role's image would have held.
func TestWhatALiveBootBroughtIsLeftAlone(t *testing.T) {
	packaged := file("/etc/crio/packaged.conf", "packaged")
	packaged.Payload = true
	node := having(packaged, file(diff.PayloadFile, "check worker extension kubelet "), file("/etc/site", "old"))
	node.facts["payload"] = []string{"extension"}
	wanted := stateOf(file(diff.PayloadFile, "check worker image kubelet "), file("/etc/site", "new"))
	p := newPlan(&cluster.Target{Name: "w1", Payload: layers.PayloadImage, Wanted: wanted}, node, false)
	if len(p.Changes) != 1 || p.Changes[0].Name != "/etc/site" ||
		len(p.Drift)+len(p.Refusals) > 0 || !p.after[packaged.Name].Same(packaged) {
		t.Errorf("the plan is:\n%s%v", p.Describe(new(diff.Printer)), p.Refusals)
	}
}

func TestUpgradeIsRefusedUntilTheNodeHasBootedIt(t *testing.T) {
	target := &cluster.Target{Name: "w1", Role: "worker", Kubernetes: true,
		Payload: layers.PayloadImage, Software: render.Software{
			render.KubernetesVersion: "1.35.0", render.OSRelease: "44.2", render.PackagePrefix + "socat": "2:1.8-1.x86_64",
		}}
	for _, c := range []struct{ kubelet, os, socat, want string }{
		{"1.34.3", "44.2", "1.8", "it runs Kubernetes 1.34.3, and the project has 1.35.0"},
		{"1.35.0", "44.1", "1.8", "it runs the OS release 44.1, and the lock has 44.2"},
		{"1.35.0", "44.2", "1.7", "it lacks packages of the lock: socat 1.8-1.x86_64"},
		{"1.35.0", "44.2", "1.8", ""},
	} {
		node := having()
		node.facts = facts{"kubelet": {"Kubernetes v" + c.kubelet}, "os": {c.os}, "package": {"socat " + c.socat + "-1.x86_64"}}
		p := newPlan(target, node, false)
		refused, steps := c.want != "", strings.Join(p.Steps, "\n")
		if (len(p.Refusals) == 1) != refused || refused && !strings.Contains(p.Refusals.Error(), c.want) ||
			strings.Contains(steps, "rpm-ostree rebase") != refused {
			t.Errorf("%+v: the refusals are %v, and the steps %q", c, p.Refusals, steps)
		}
	}
}

func TestAnotherPayloadIsRefusedEvenWithoutARecord(t *testing.T) {
	for has, refused := range map[string]bool{"download": false, "image": true, "extension": true} {
		target := &cluster.Target{Name: "w1", Kubernetes: true, Payload: layers.PayloadDownload, Wanted: stateOf()}
		p := newPlan(target, observed{facts: facts{"payload": {has}}}, false)
		if strings.Contains(p.Refusals.Error(), "the payload changes from "+has) != refused {
			t.Errorf("for a node with the payload %s, the refusals are %v", has, p.Refusals)
		}
	}
}
