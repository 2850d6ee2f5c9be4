package apply

import (
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
)

const (
	keys          = "/var/home/core/.ssh/authorized_keys.d/ignition"
	certificate   = "/etc/kubernetes/pki/apiserver.crt"
	kubeletConfig = "/var/lib/kubelet/config.yaml"
	mounted       = "/etc/kubernetes/apiserver/authentication.yaml"
	apiServer     = "/etc/kubernetes/manifests/kube-apiserver.yaml"
)

// master returns files of a master, each of which differs between versions.
func master(version string) []nodestate.Item {
	return []nodestate.Item{
		file(keys, version), file(certificate, version), file(kubeletConfig, version), file(mounted, version),
		file("/etc/only-in-"+version, ""), file(kube.TokenPath("pool"), version),
		file(kube.BuiltInObjects, "data:\n  ClusterConfiguration: |\n    kubernetesVersion: v"+version+"\n"),
		file(kube.ObjectIndex, "imgforge-objects 1\n"+version+"\n"),
		file(apiServer, "kind: Pod\nmetadata: {name: kube-apiserver}\nspec:\n  containers:\n    - image: r/kube-apiserver:v"+
			version+"\n  volumes: [{name: a, hostPath: {path: /etc/kubernetes/apiserver}}]\n"),
	}
}

func planFor(scope Scope, kubelet string, has []nodestate.Item) *Plan {
	node := having(has...)
	node.facts["kubelet"] = []string{"Kubernetes v" + kubelet}
	target := &cluster.Target{Name: "m1", Kubernetes: true, Master: true, Payload: layers.PayloadImage,
		Software: render.Software{render.KubernetesVersion: "1.35.0"}, Wanted: stateOf(master("1.35.0")...)}
	return (&Client{Scope: scope}).newPlan(target, node)
}

func changed(p *Plan) []string {
	return lists.Map(p.Changes, func(c diff.Change) string { return c.Name })
}

func TestEachScopeChangesOnlyItsPart(t *testing.T) {
	always, credentials := []string{kube.TokenPath("pool"), kube.ObjectIndex}, []string{keys, certificate}
	host := []string{keys, certificate, mounted, apiServer, kubeletConfig, "/etc/only-in-1.34.3", "/etc/only-in-1.35.0"}
	for scope, more := range map[Scope][]string{
		Fitting: credentials, ControlPlane: {keys, certificate, mounted, apiServer}, Host: host, Objects: {kube.BuiltInObjects},
	} {
		p := planFor(scope, "1.34.3", master("1.34.3"))
		want := slices.Sorted(slices.Values(slices.Concat(always, more)))
		if got := changed(p); !slices.Equal(got, want) || len(p.Refusals) > 0 || (len(p.Warnings) > 0) != (scope == Fitting) {
			t.Errorf("scope %d changes %q, want %q; findings: %v %v", scope, got, want, p.Refusals, p.Warnings)
		}
		if len(p.Changes)+len(p.Held) != 10 {
			t.Errorf("scope %d holds %q", scope, p.Held)
		}
		for _, key := range p.Held {
			if !p.after[key].Same(p.node.recorded[key]) {
				t.Errorf("scope %d changes the record of %s, which it holds", scope, key)
			}
		}
		if index := p.after[kube.ObjectIndex].Text; scope != Objects && index != "imgforge-objects 1\n1.34.3\n1.35.0\n" {
			t.Errorf("scope %d writes the index %q", scope, index)
		}
	}
}

func TestAnUpgradedMasterLeavesTheObjectsToTheUpgrade(t *testing.T) {
	has := slices.DeleteFunc(master("1.35.0"), func(item nodestate.Item) bool { return item.Name == kubeletConfig })
	has = append(has, stateOf(master("1.34.3")...)[kube.BuiltInObjects])
	p := planFor(Fitting, "1.35.0", has)
	if !slices.Equal(changed(p), []string{kubeletConfig}) || !slices.Equal(p.Held, []string{kube.BuiltInObjects}) ||
		!strings.Contains(p.Warnings.Error(), "its API objects are those of another Kubernetes") {
		t.Errorf("it changes %q and holds %q: %v", changed(p), p.Held, p.Warnings)
	}
}

func TestDriftInAHeldFileIsNotForgotten(t *testing.T) {
	node := having(file("/etc/site", "written"))
	node.files["/etc/site"] = nodeFile{node.files["/etc/site"].header, "edited"}
	target := &cluster.Target{Software: render.Software{render.KubernetesVersion: "1.35.0"},
		Wanted: stateOf(file("/etc/site", "written"))}
	p := new(Client).newPlan(target, node)
	if p.Pending() || len(p.Drift) != 1 {
		t.Errorf("the plan is:\n%s", p.Describe(new(diff.Printer)))
	}
}

func TestOutdatedNamesTheDifference(t *testing.T) {
	target := &cluster.Target{Name: "w1", Kubernetes: true, Payload: layers.PayloadImage, Software: render.Software{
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
		if got := new(Client).newPlan(target, node).Outdated(); got != c.want {
			t.Errorf("%+v: %q", c, got)
		}
	}
	got := planFor(Fitting, "1.35.0", master("1.34.3")).Outdated()
	if !strings.Contains(got, "control plane is of Kubernetes 1.34.3") {
		t.Errorf("for an old control plane under a new kubelet: %q", got)
	}
}

func TestOnlyAnUpgradeRecordsNewPrograms(t *testing.T) {
	program := func(name string) nodestate.Item {
		return nodestate.Item{Kind: nodestate.Provision, Name: "file " + name, Payload: true}.With(name)
	}
	old, current := stateOf(program("a"), program("b")), stateOf(program("b").With("new"), program("c"))
	for scope, want := range map[Scope]nodestate.State{Fitting: old, ControlPlane: old, Host: current} {
		p := (&Client{Scope: scope}).newPlan(&cluster.Target{Wanted: current}, observed{recorded: old})
		if p.after.Record() != want.Record() || len(p.Changes)+len(p.Refusals) > 0 {
			t.Errorf("scope %d records\n%s%v %v", scope, p.after.Record(), p.Changes, p.Refusals)
		}
	}
}
