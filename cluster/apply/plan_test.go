package apply

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render/nodestate"
)

func TestARebuiltExtensionIsKeptAndNoOtherProvision(t *testing.T) {
	for _, payload := range []bool{true, false} {
		old := nodestate.Item{Kind: nodestate.Provision,
			Name: "file /var/lib/extensions/imgforge.raw", Payload: payload}.With("old")
		target := &cluster.Target{Name: "w1", Payload: layers.PayloadExtension,
			Wanted: nodestate.State{old.Key(): old.With("new")}}
		p := new(Client).newPlan(target, observed{recorded: nodestate.State{old.Key(): old}})
		if refused, noted := len(p.Refusals) > 0, strings.Contains(strings.Join(p.Notes, ""),
			"keeps its extension"); refused == payload || noted != payload {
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
	p := new(Client).newPlan(&cluster.Target{Name: "w1", Payload: layers.PayloadImage, Wanted: wanted}, node)
	if len(p.Changes) != 1 || p.Changes[0].Name != "/etc/site" ||
		len(p.Drift)+len(p.Refusals) > 0 || !p.after[packaged.Name].Same(packaged) {
		t.Errorf("the plan is:\n%s%v", p.Describe(new(diff.Printer)), p.Refusals)
	}
}

func TestAnotherPayloadIsRefusedEvenWithoutARecord(t *testing.T) {
	for has, refused := range map[string]bool{"download": false, "image": true, "extension": true} {
		target := &cluster.Target{Name: "w1", Kubernetes: true, Payload: layers.PayloadDownload, Wanted: stateOf()}
		p := new(Client).newPlan(target, observed{facts: facts{"payload": {has}}})
		if strings.Contains(p.Refusals.Error(), "the payload changes from "+has) != refused {
			t.Errorf("for a node with the payload %s, the refusals are %v", has, p.Refusals)
		}
	}
}
