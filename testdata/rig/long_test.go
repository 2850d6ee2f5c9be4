//go:build rig

package rig_test

import (
	"strconv"
	"testing"

	"github.com/imgforge/imgforge/boot/boottest"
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
	report := newProject(t, settings{cluster: baked + "tests:\n  - {name: uefi, run: test -d /sys/firmware/efi}\n" + likeFCOS}).
		test(t, "--firmware", "uefi", "--power-cut")
	wantReady(t, report, "master", "no-registry", "api", "objects", "service-dns", "test:uefi", "test:os")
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
