//go:build linux

package apply_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/apply"
	"github.com/imgforge/imgforge/internal/apply/applytest"
)

func TestBadStaticPodIsRolledBackAndStopsTheRest(t *testing.T) {
	l := newLab(t, "", "m1", "m2", "m3")
	first, second := l.nodes["m1"].snapshot(t), l.nodes["m2"].snapshot(t)
	l.edit("cluster.yaml", "kubernetes:\n", "waivers: [{rule: component-flag, path: cluster.yaml, reason: to see it fail}]\n"+
		"sysctls: {vm.swappiness: 7}\nkubernetes:\n  scheduler: {extraArgs: {crash: now}}\n")
	out := l.apply(1, "--role master --yes")
	contains(t, out, "m1 was rolled back: the pod kube-scheduler-m1 is not running", "unknown flag: --crash", "!sesame", "not yet changed: 2", "!m2: writing")
	l.nodes["m1"].is(t, first) // with the kernel's own value of the sysctl
	l.nodes["m2"].is(t, second)
	contains(t, l.nodes["m1"].Read("/fake/imgforge-apply.service.active"), "!inactive")
}

func TestMastersChangeOneAtATime(t *testing.T) {
	l := newLab(t, "", "m1", "m2", "m3", "w1")
	l.edit("cluster.yaml", "", "sysctls: {vm.swappiness: 7}\n")
	_, progress, _ := strings.Cut(l.apply(0, "--all --yes"), "w1: applied\n")
	var order []string
	for line := range strings.Lines(progress) {
		if name, step, _ := strings.Cut(line, ": "); strings.HasPrefix(step, "writing") || step == "healthy\n" {
			order = append(order, name)
		}
	}
	if got := strings.Join(order, " "); got != "m1 m1 m2 m2 m3 m3 w1 w1" {
		t.Errorf("the order is %s", got)
	}
}

func TestFailedUnitUndoesEverything(t *testing.T) {
	l := newLab(t, firstSite, "w1")
	n := l.nodes["w1"]
	before := n.snapshot(t)
	l.changeSite()
	l.edit(siteBu, "ExecStart=/usr/bin/true", "ExecStart=/usr/bin/false")
	contains(t, l.apply(1, "--node w1 --yes"), "w1 was rolled back")
	n.is(t, before)
	for file, want := range map[string]string{"old.service.active": "active", "old.service.enabled": "enabled", "new.service.active": "inactive", "new.service.enabled": "disabled"} {
		if got := strings.TrimSpace(n.Read("/fake/" + file)); got != want {
			t.Errorf("%s is %s", file, got)
		}
	}
}

func TestNodeThatIsNotHealthyInTime(t *testing.T) {
	for fault, breaks := range map[string][2]string{
		"the node is not Ready":                             {"/fake/ready", "Unknown"},
		"the API does not answer":                           {"/fake/api-down", ""},
		"fails its probe at https://127.0.0.1:10259/readyz": {"/fake/down", ":10259"},
	} {
		t.Run(fault, func(t *testing.T) {
			l := newLab(t, "", "m1")
			n := l.nodes["m1"]
			before := n.snapshot(t)
			n.Write(breaks[0], breaks[1])
			l.edit("cluster.yaml", "", "kubelet: {maxPods: 61}\n")
			outcome, err := l.applyWatching(t.Context(), "m1", 2*time.Second, func(string) {})
			if outcome != apply.Undone || !strings.Contains(err.Error(), fault) {
				t.Errorf("%s: %v", outcome, err)
			}
			n.is(t, before)
		})
	}
}

func TestExpiredClusterTakesNewCertificatesWithoutWaiting(t *testing.T) {
	l := newLab(t, "", "m1")
	l.nodes["m1"].Write("/fake/api-down", "")
	l.edit("profiles/batch.yaml", "", "version: 1\nextends: worker\n")
	l.imgforge(0, "certs", "renew")
	contains(t, l.apply(0, "--node m1 --yes --no-wait"), "API: create Secret kube-system/bootstrap-token-", "created once it does")
	l.nodes["m1"].is(t, l.fresh("m1"))
}

func TestEtcdIsNotRestartedIfTheQuorumNeedsIt(t *testing.T) {
	l := newLab(t, "", "m1")
	n := l.nodes["m1"]
	before := n.snapshot(t)
	n.Write("/fake/down", "192.0.2.13:2379")
	l.edit("cluster.yaml", "kubernetes:\n", "kubernetes:\n  etcd: {extraArgs: {snapshot-count: 5000}}\n")
	contains(t, l.apply(1, "--node m1 --yes"), "m1 was not changed", "would break the quorum")
	n.is(t, before)
	must(t, os.Remove(n.Path("/fake/down")))
	contains(t, l.apply(0, "--node m1 --yes"), "replace pod etcd-m1")
}

// hold keeps the node's next health check waiting, until the function that it returns is called.
func (n *node) hold(t *testing.T) (release func()) {
	n.Write("/fake/ready", "Unknown")
	return func() { must(t, os.Remove(n.Path("/fake/ready"))) }
}

func TestLostConnection(t *testing.T) {
	for _, forGood := range []bool{false, true} {
		t.Run(map[bool]string{false: "for a moment", true: "for good"}[forGood], func(t *testing.T) {
			l := newLab(t, firstSite, "w1")
			n := l.nodes["w1"]
			before, release := n.snapshot(t), n.hold(t)
			l.edit(siteBu, "LEVEL=1", "LEVEL=2")
			outcome, err := l.applyWatching(t.Context(), "w1", map[bool]time.Duration{false: time.Minute, true: 4 * time.Second}[forGood], func(line string) {
				if strings.HasPrefix(line, "waiting") {
					n.SetDown(forGood)
					release()
				}
			})
			if !forGood {
				if must(t, err); outcome != apply.Kept {
					t.Error(outcome)
				}
				n.is(t, l.fresh("w1"))
				return
			}
			if err == nil || !strings.Contains(err.Error(), "lost the connection") {
				t.Errorf("%s: %v", outcome, err)
			}
			n.await(t, "undone")
			n.is(t, before)
		})
	}
}

func TestInterruptRollsBackAndASecondApplyIsRefused(t *testing.T) {
	l := newLab(t, firstSite, "w1")
	n := l.nodes["w1"]
	before := n.snapshot(t)
	n.hold(t)
	l.edit(siteBu, "LEVEL=1", "LEVEL=2")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := l.applyWatching(ctx, "w1", 10*time.Minute, func(line string) {
		if strings.HasPrefix(line, "waiting") {
			contains(t, l.apply(1, "--node w1 --yes"), "another apply is running")
			cancel()
		}
	})
	if cancel(); err == nil {
		t.Error("an interrupt is a success")
	}
	n.await(t, "undone")
	n.is(t, before)
}

func TestPowerCutIsRolledBackByTheNextApply(t *testing.T) {
	l := newLab(t, firstSite, "w1")
	n := l.nodes["w1"]
	before := n.snapshot(t)
	n.hold(t)
	l.edit(siteBu, "LEVEL=1", "LEVEL=2")
	// The disk as it is in the middle of the change, in a node where nothing runs.
	disk := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	l.applyWatching(ctx, "w1", time.Minute, func(line string) {
		if strings.HasPrefix(line, "waiting") {
			must(t, n.Command("cp -a \"$IMGFORGE_ROOT\"/. "+disk).Run())
			cancel()
		}
	})
	n.await(t, "undone")
	root := applytest.RootAt(t, disk)
	n = &node{root, applytest.Serve(t, root.Read(applytest.HostKey), func() string { return l.key.Public }, root.Command)}
	l.nodes["w1"] = n
	contains(t, n.Read("/etc/agent.env"), "LEVEL=2")

	contains(t, l.apply(1, "--node w1 --dry-run"), "an earlier apply is unfinished")
	contains(t, l.apply(1, "--node w1"), "finishing an apply that was interrupted", "+LEVEL=2", "not-confirmed")
	n.is(t, before)
}

func TestChangeThatLocksTheUserOutIsUndone(t *testing.T) {
	l := newLab(t, "", "w1")
	before := l.nodes["w1"].snapshot(t)
	l.edit(siteBu, l.key.Public, applytest.NewKey(t).Public)
	outcome, err := l.applyWatching(t.Context(), "w1", 3*time.Second, func(string) {})
	if outcome != apply.Undone || !strings.Contains(err.Error(), "no new login succeeded") {
		t.Errorf("%s: %v", outcome, err)
	}
	l.nodes["w1"].is(t, before)
}
