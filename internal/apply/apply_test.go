//go:build linux

package apply_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/diff"
	"github.com/imgforge/imgforge/internal/nodestate"
	"github.com/imgforge/imgforge/internal/nodetest"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/workspace"
)

const firstSite = `storage:
  files:
    - {path: /etc/gone.conf, contents: {inline: gone}}
    - {path: /etc/motd, overwrite: true, contents: {inline: ours}}
    - {path: /etc/agent.env, mode: 0644, contents: {inline: "LEVEL=1\nPASSWORD=first-sesame\n"}}
systemd:
  units:
    - {name: old.service, enabled: true, contents: "[Service]\nExecStart=/usr/bin/true\n[Install]\nWantedBy=multi-user.target\n"}
    - {name: agent.service, enabled: true, contents: "[Service]\nEnvironmentFile=/etc/agent.env\nExecStart=/usr/bin/true\n[Install]\nWantedBy=multi-user.target\n"}
`

// changeSite changes something of every kind.
func (l *lab) changeSite() {
	l.edit(siteBu, "/etc/gone.conf", `"/etc/new folder/it's $(touch pwned) é\\n.conf"`)
	l.edit(siteBu, "    - {path: /etc/motd, overwrite: true, contents: {inline: ours}}\n", "")
	l.edit(siteBu, "mode: 0644, contents: {inline: \"LEVEL=1\\nPASSWORD=first", "mode: 0664, contents: {inline: \"LEVEL=2\\nPASSWORD=second")
	l.edit(siteBu, "old.service", "new.service")
	l.edit(siteBu, "storage:\n", "storage:\n  directories: [{path: /var/site, mode: 0750}]\n  links: [{path: /etc/site.link, target: /nowhere}]\n")
	l.edit(siteBu, "  units:\n", "  units:\n    - {name: rpcbind.service, mask: true}\n")
	l.edit("cluster.yaml", "", "sysctls: {vm.swappiness: 7}\nkubelet: {maxPods: 61}\n")
}

func TestApplyGivesWhatAFirstBootWould(t *testing.T) {
	l := newLab(t, firstSite, "w1")
	n := l.nodes["w1"]
	n.Write("/usr/etc/motd", "stock")
	contains(t, l.apply(0, "--node w1"), "up to date", "!drift")
	before := n.snapshot(t)
	l.changeSite()

	plan := l.apply(0, "--role worker --dry-run")
	contains(t, plan, "- file /etc/gone.conf", "+LEVEL=2", "0644 0:0 -> file 0664 0:0): restart agent.service", "restart systemd-sysctl.service", "restart kubelet.service", "!sesame", "!drift")
	contains(t, l.apply(1, "--node w1"), "not-confirmed")
	n.is(t, before)
	contains(t, n.Calls(), "!restart")

	contains(t, l.apply(0, "--node w1 --yes"), "w1: applied", "!sesame")
	want := l.fresh("w1")
	want["/usr/etc/motd"], want["/etc/motd"] = before["/usr/etc/motd"], before["/usr/etc/motd"]
	want["/proc/sys/vm/swappiness"] = strings.Replace(before["/proc/sys/vm/swappiness"], "60", "7", 1)
	n.is(t, want)
	contains(t, n.Calls(), "stop -- old.service\n", "disable -- old.service\n", "daemon-reload", "reenable -- new.service\n",
		"restart -- agent.service kubelet.service new.service\n", "restorecon -F /etc/agent.env\n", "restorecon -F /etc/motd\n", "restorecon -F /var/site\n", "!-- crio.service\nsystemctl --quiet")
	contains(t, l.apply(0, "--node w1"), "up to date", "!drift")
	if _, err := os.Stat(n.Path("/etc/imgforge/transaction/old")); err == nil {
		t.Error("copies of the node's files are left behind")
	}
}

func TestDriftIsReportedAndMended(t *testing.T) {
	l := newLab(t, firstSite, "m1")
	n := l.nodes["m1"]
	n.Write("/var/lib/kubelet/pki/kubelet-client-current.pem", "rotated")
	n.Write("/etc/kubernetes/manifests/.theirs", "not ours")
	want := n.snapshot(t)
	n.Write("/etc/agent.env", "LEVEL=9\n")
	n.Write("/fake/old.service.enabled", "disabled")
	must(t, os.Chmod(n.Path("/etc/kubernetes/pki/sa.key"), 0o644))
	must(t, os.Remove(n.Path("/etc/kubernetes/manifests/etcd.yaml")))

	stdout, _ := l.imgforge(0, l.applyArgs("--node m1 --yes --json")...)
	var report struct {
		Nodes []struct {
			Status string
			Drift  []struct{ Name, Action string }
		}
	}
	must(t, json.Unmarshal([]byte(stdout), &report))
	got := report.Nodes[0].Status
	for _, d := range report.Nodes[0].Drift {
		got += ", " + d.Name + " " + d.Action
	}
	if got != "applied, /etc/agent.env changed, /etc/kubernetes/manifests/etcd.yaml removed, /etc/kubernetes/pki/sa.key changed, old.service changed" {
		t.Errorf("got %s", got)
	}
	n.is(t, want)
	contains(t, n.Read("/fake/old.service.enabled"), "enabled")
}

func TestRenewedCertificatesRestartThePodsThatReadThem(t *testing.T) {
	l := newLab(t, "", "m1")
	n := l.nodes["m1"]
	l.imgforge(0, "certs", "renew")
	out := l.apply(0, "--node m1 --yes")
	contains(t, out, "restart pod kube-apiserver-m1", "restart pod kube-controller-manager-m1", "restart pod kube-scheduler-m1", "!restart kubelet",
		"!pod etcd", "+(valid until", "!PRIVATE KEY", "!LS0t", "!"+strings.Split(n.Read("/etc/kubernetes/pki/apiserver.key"), "\n")[1])
	n.is(t, l.fresh("m1"))
	for pod, want := range map[string]string{"kube-scheduler": "again\n", "kube-apiserver": "again\n", "etcd": ""} {
		if got := n.Read("/fake/" + pod + ".stops"); got != want {
			t.Errorf("stops of %s: %q", pod, got)
		}
	}
}

// old returns a config as the first release rendered it, without a record or an index.
func old(t *testing.T, n *nodetest.Node) *nodetest.Node {
	config := n.Config
	config.Storage.Files = nil
	for _, f := range n.Config.Storage.Files {
		if f.Path != nodestate.RecordPath && f.Path != "/etc/imgforge/objects.index" {
			config.Storage.Files = append(config.Storage.Files, f)
		}
	}
	data, err := json.Marshal(config)
	must(t, err)
	return nodetest.Parse(t, data)
}

func TestNodeWithoutARecord(t *testing.T) {
	l := newLab(t, firstSite)
	l.edit("addons/b.yaml", "", "{apiVersion: v1, kind: Namespace, metadata: {name: b}}\n")
	rendered := nodetest.Render(t, l.dir)
	worker, master := l.boot("w1", old(t, rendered["w1"])), l.boot("m1", old(t, rendered["m1"]))
	l.edit("out/w1.ign", "", string(old(t, rendered["w1"]).Ignition))
	l.edit(siteBu, "/etc/gone.conf", "/etc/new.conf")
	l.edit("addons/a.yaml", "", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n")
	l.imgforge(0, "render")

	contains(t, l.apply(0, "--node w1 --yes"), "the earlier render in the output folder stands in", "- file /etc/gone.conf")
	worker.is(t, l.fresh("w1"))

	// Nothing says what the master booted, so only what is plainly imgforge's goes.
	contains(t, l.apply(0, "--node m1 --yes"), "cannot be found this time", "- file /etc/imgforge/manifests/50-0000-b.yaml", "API: create Namespace a", "!Namespace b")
	want := l.fresh("m1")
	want["/etc/gone.conf"] = "-rw-r--r--gone"
	master.is(t, want)
	contains(t, l.apply(0, "--node m1"), "up to date", "!note")
}

func TestRejoinedMasterTakesAPlainApplyOnceItHasData(t *testing.T) {
	l := newLab(t, "")
	ignition, _ := l.imgforge(0, "render", "--node", "m2", "--rejoin", "--stdout")
	n := l.boot("m2", nodetest.Parse(t, []byte(ignition)))
	contains(t, l.apply(1, "--node m2 --yes --no-wait"), "has not rejoined etcd yet")
	contains(t, n.Read("/etc/kubernetes/manifests/etcd.yaml"), "--initial-cluster-state=existing")

	n.Write("/var/lib/etcd/member/wal/0.wal", "data")
	contains(t, l.apply(0, "--node m2 --yes"), "- file /etc/imgforge/rejoin.sh", "!restart kubelet")
	want := l.fresh("m2")
	want["/var/lib/etcd/member/wal/0.wal"] = n.snapshot(t)["/var/lib/etcd/member/wal/0.wal"]
	n.is(t, want)
}

func TestChangeThatTakesARebootIsWrittenAndSaysSo(t *testing.T) {
	l := newLab(t, "", "w1")
	l.edit("cluster.yaml", "dns: [192.0.2.1]", "dns: [192.0.2.53]")
	contains(t, l.apply(0, "--node w1 --yes"), "which takes a reboot", "applied; drain and reboot it")
	l.nodes["w1"].is(t, l.fresh("w1"))
	contains(t, l.nodes["w1"].Calls(), "!restart", "!reboot")
}

func TestADroppedUnitStopsUnlessTheOSEnablesIt(t *testing.T) {
	const units = "systemd: {units: [{name: chronyd.service, enabled: true}, {name: podman.socket, enabled: true}]}"
	l := newLab(t, units, "w1")
	n := l.nodes["w1"]
	n.Write("/usr/lib/systemd/system-preset/90-default.preset", "enable chronyd.service\n")
	l.edit(siteBu, units, "")
	contains(t, l.apply(0, "--node w1 --yes"), "unless the OS enables it")
	contains(t, n.Calls(), "stop -- podman.socket\n", "disable -- podman.socket\n", "restart -- chronyd.service")
}

// A live boot has its programs from an extension, and more that only its way of booting needs.
func TestWhatTheBootBroughtIsLeftAlone(t *testing.T) {
	l := newLab(t, "")
	w, err := workspace.Open(l.dir, l.dir+"/out", time.Now())
	must(t, err)
	nodes, err := w.Select("", "w1")
	must(t, err)
	probe, problems := butane.Literal("(probe)", []byte(butaneHead+"storage: {files: [{path: /etc/probe, contents: {inline: probe}}]}"))
	must(t, problems.Err())
	w.Additions = func(*project.Node) []*butane.Fragment { return []*butane.Fragment{probe} }
	result, err := w.Render(t.Context(), nodes)
	w.Close()
	must(t, err)
	n := l.boot("w1", nodetest.Parse(t, result.Nodes[0].Config.AppendIgnition(nil)))
	recorded, err := nodestate.ParseRecord(n.Read(nodestate.RecordPath))
	must(t, err)
	for _, item := range []nodestate.Item{
		recorded[diff.PayloadFile].With(strings.Replace(n.Read(diff.PayloadFile), " image ", " extension ", 1)),
		nodestate.Item{Kind: nodestate.File, Name: "/etc/crio/packaged.conf", Mode: 0o644, Owner: nodestate.Root, Payload: true}.With("packaged"),
	} {
		recorded[item.Key()] = item
		n.Write(item.Name, item.Text)
	}
	n.Write(nodestate.RecordPath, recorded.Record())

	l.edit("cluster.yaml", "", "sysctls: {vm.swappiness: 7}\n")
	contains(t, l.apply(0, "--node w1 --yes"), "1 change, which", "as an extension", "!drift")
	contains(t, n.Read("/etc/probe")+n.Read("/etc/crio/packaged.conf")+n.Read(nodestate.RecordPath), "probepackaged", "/etc/crio/packaged.conf")
}
