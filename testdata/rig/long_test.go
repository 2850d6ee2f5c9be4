//go:build rig

package rig_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/boottest"
)

// wantRounds checks that a node became Ready in each round of booting.
func wantRounds(t *testing.T, report *boottest.Report, rounds int) {
	t.Helper()
	ready := 0
	for _, event := range report.Nodes[0].Timeline {
		if event.Stage == "ready" {
			ready++
		}
	}
	if ready != rounds {
		t.Errorf("the node became Ready %d times, want %d", ready, rounds)
	}
}

// Each boot adds a line, and says how many there are.
const countBoots = "tests: [{name: var, run: 'echo >>/var/boots && sync /var/boots && wc -l </var/boots'}]\n"

// The project lists no node: it is what an empty folder gives, but for its upstream and kernel arguments.
func TestLongDefaultMasterOnUEFISurvivesAPowerCut(t *testing.T) {
	report := newProject(t, settings{cluster: baked + "tests: [{name: uefi, run: test -d /sys/firmware/efi}]\n"}).
		test(t, "--firmware", "uefi", "--power-cut")
	wantReady(t, report, "master", "no-registry", "api", "objects", "service-dns", "test:uefi")
	wantRounds(t, report, 2)
}

func TestLongLiveISOSurvivesAPowerCut(t *testing.T) {
	report := newProject(t, settings{cluster: baked + countBoots + loneMaster + "    disks: {var: {serial: STATE-1}}\n"}).
		test(t, "--boot", "iso", "--power-cut")
	wantReady(t, report, "m1", "no-registry", "api", "objects", "test:var")
	wantRounds(t, report, 2)
	for _, check := range report.Checks {
		if check.Name == "test:var" && check.Detail != strconv.Itoa(check.Round) {
			t.Errorf("in boot %d, /var remembers %q", check.Round, check.Detail)
		}
	}
}

func TestLongISOInstalls(t *testing.T) {
	const onDisk = "tests: [{name: installed, run: test ! -e /run/ostree-live}]\n"
	report := newProject(t, settings{cluster: baked + onDisk + loneMaster + "    disks: {install: {serial: SYSTEM-1}}\n"}).
		test(t, "--boot", "iso", "--firmware", "uefi")
	wantReady(t, report, "m1", "no-registry", "api", "objects", "test:installed")
	if _, installed := report.Seconds("m1", "install"); !installed {
		t.Error("the timeline has no installation")
	}
}

func TestLongDownloadPayload(t *testing.T) {
	const downloaded = "tests: [{name: downloaded, run: test -x /usr/local/bin/kubelet && test ! -e /usr/bin/kubelet}]\n"
	report := newProject(t, settings{cluster: "payload: download\n" + downloaded + loneMaster}).test(t)
	wantReady(t, report, "m1", "api", "service-dns", "test:downloaded")
}

// Three control planes need about six cores under emulation.
func TestLongThreeMastersLoseOne(t *testing.T) {
	nodes := "nodes:\n"
	for i := 1; i <= 3; i++ {
		nodes += fmt.Sprintf("  - {name: m%d, role: master, mac: 52:54:00:00:00:0%[1]d, address: 192.0.2.1%[1]d/24}\n", i)
	}
	p := newProject(t, settings{cluster: baked + lan + nodes, kubernetes: "  endpoint: 192.0.2.10\n  vip: true\n"})
	cluster := p.start(t)
	for _, name := range []string{"m1", "m2", "m3"} {
		if _, err := cluster.Exec(t.Context(), name, "ip -o address | grep -F ' 192.0.2.10/'"); err == nil {
			t.Logf("%s holds the VIP", name)
			must(t, cluster.PowerOff(name))
			awaitWrite(t, cluster)
			return
		}
	}
	t.Fatal("no master holds the VIP")
}

// awaitWrite waits until the endpoint stores an object, which needs etcd's quorum.
func awaitWrite(t *testing.T, cluster *boottest.Cluster) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), bootLimit)
	defer cancel()
	object := []byte(`{"metadata": {"generateName": "quorum-"}}`)
	for {
		_, err := cluster.API(ctx, "POST", "/api/v1/namespaces/default/configmaps", object)
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatalf("the endpoint never took a write: %v", err)
		case <-time.After(2 * time.Second):
		}
	}
}
