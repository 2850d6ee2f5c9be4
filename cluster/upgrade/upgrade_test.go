package upgrade

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/rollout"
	"github.com/imgforge/imgforge/internal/kargs"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/layers/registry"
)

// node returns a master if the name starts with m.
func node(name string) *Node {
	return &Node{Name: name, Status: rollout.Unchanged, target: &cluster.Target{Name: name, Master: name[0] == 'm'}}
}

func TestRemovedAPIs(t *testing.T) {
	const metric = "apiserver_requested_deprecated_apis"
	metrics := "# HELP " + metric + " [STABLE] Gauge of deprecated APIs that have been requested\n" +
		metric + `{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1` + "\n" +
		metric + `{group="storage.k8s.io",removed_release="1.34",resource="classes",subresource="",version="v1beta1"} 1` + "\n" +
		metric + `{group="",removed_release="1.36",resource="things",subresource="",version="v1"} 1` + "\n"
	for to, want := range map[string]string{
		"1.33.9": "", "1.34.0": "storage.k8s.io/v1beta1 classes", "1.36.2": "storage.k8s.io/v1beta1 classes, v1 things",
	} {
		if got := strings.Join(removedAPIs(metrics, to), ", "); got != want {
			t.Errorf("for %s: got %q, want %q", to, got, want)
		}
	}
}

func TestWhatANodeIsRefusedFor(t *testing.T) {
	const gigabyte = 1 << 30
	for _, c := range []struct {
		name              string
		change            func(*Node)
		allowOlder, force bool
		want              string
	}{
		{name: "the next minor", change: func(n *Node) { n.Kubelet = Versions{"1.33.4", "1.34.3"} }},
		{name: "an earlier minor", change: func(n *Node) { n.Kubelet = Versions{"1.34.3", "1.33.4"} },
			allowOlder: true, force: true, want: "cannot go back"},
		{name: "an earlier patch", change: func(n *Node) { n.Kubelet = Versions{"1.34.10", "1.34.9"} },
			want: "a later Kubernetes"},
		{name: "that on purpose", change: func(n *Node) { n.Kubelet = Versions{"1.34.10", "1.34.9"} }, allowOlder: true},
		{name: "an earlier OS", change: func(n *Node) { n.OS = Versions{"44.20260721.3.0", "44.20260707.3.1"} },
			want: "later than the lock's"},
		{name: "layered packages", change: func(n *Node) { n.disk.Origin = "[origin]\n\n[packages]\nrequested=vim;\n" },
			want: "would lose the packages"},
		{name: "those by force", change: func(n *Node) { n.disk.Origin = "[packages]\nrequested=vim;\n" }, force: true},
		{name: "a full disk", change: func(n *Node) { n.disk.DiskFree = 13 * gigabyte }, want: "free in /var"},
	} {
		n, p := node("w1"), new(Plan)
		n.Reboots, n.image, n.Bytes = true, new(osImage), gigabyte
		n.disk.DiskSize, n.disk.DiskFree = 60*gigabyte, 15*gigabyte
		c.change(n)
		p.checkNode(n, c.allowOlder, c.force)
		if err := p.Findings.Err(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func TestRollbackTakesOnlyTheLatestUpgrade(t *testing.T) {
	upgraded := func(name, last string) *Node {
		n := node(name)
		n.disk.PreviousCommit, n.disk.Attempt, n.disk.Last = "before", last, last
		return n
	}
	p := &Plan{Nodes: []*Node{
		upgraded("m1", "2027-02-01T10:00:00Z second"), upgraded("m2", "2027-01-01T10:00:00Z first"),
		upgraded("w1", "2027-02-02T10:00:00Z second"), node("w2"),
	}}
	p.chooseForRollback()
	if got := lists.Map(p.pending(), func(n *Node) string { return n.Name }); !slices.Equal(got, []string{"w1", "m1"}) {
		t.Errorf("rolled back are %v", got)
	}

	p = &Plan{Nodes: []*Node{upgraded("w1", "2027-01-01T10:00:00Z first"), upgraded("w2", "2027-01-01T10:00:00Z first")}}
	p.Nodes[0].disk.Attempt = "2027-02-01T10:00:00Z second"
	p.chooseForRollback()
	if p.pending() != nil {
		t.Error("an upgrade that switched no node is undone by going back on the one before")
	}
}

func TestOnlyNewLayersAreSent(t *testing.T) {
	blob := func(hex string) registry.Blob {
		return registry.Blob{Descriptor: v1.Descriptor{Digest: v1.Hash{Algorithm: "sha256", Hex: strings.Repeat(hex, 64)}}}
	}
	image := osImage{registry.Image{Manifest: blob("1"), Config: blob("2"), Layers: []registry.Blob{blob("a"), blob("b")}}}
	var sent string
	for _, f := range image.layout("ostree/0/1/0\nostree/container/blob/sha256_3A_" + strings.Repeat("a", 64) + "\n") {
		if hex, isBlob := strings.CutPrefix(f.name, "image/blobs/sha256/"); isBlob {
			sent += hex[:1]
		}
	}
	if sent != "12b" {
		t.Errorf("the blobs %s are sent", sent)
	}
}

func TestKernelArgumentsFollowTheImage(t *testing.T) {
	n := node("w1")
	n.disk.Arguments, n.target.KernelArguments = `kargs = ["kept", "level=1", "gone"]`, kargs.List{"kept", "level=2"}
	change, err := n.imageArguments("root=/dev/vda4 kept level=1 gone by.hand")
	if err != nil || change.Add.Line() != "level=2" || change.Remove.Line() != "level=1 gone" {
		t.Errorf("got %+v, %v", change, err)
	}
}

func TestNodesWithTheSameStepShareALine(t *testing.T) {
	p := new(Plan)
	for _, name := range []string{"w1", "w2", "w3", "w4"} {
		n := node(name)
		n.Status, n.Reboots, n.Kubelet = rollout.Planned, true, Versions{"1.33.4", "1.34.3"}
		p.Nodes = append(p.Nodes, n)
	}
	p.Nodes[3].Reboots, p.Nodes[3].Unfinished = false, true
	want := []string{
		"Drain and reboot w1 to w3: kubelet 1.33.4 to 1.34.3.", "Check and uncordon w4, which an interrupted run has left.",
	}
	if got := p.Steps(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
