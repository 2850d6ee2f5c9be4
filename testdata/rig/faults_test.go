//go:build rig

package rig_test

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/boot/boottest"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/qemu"
)

//go:embed faults.bu
var unitFaults string

// renderWaived renders a plain role that has a fragment, once check has refused
// it for exactly these rules and each finding is waived.
func renderWaived(t *testing.T, fragment string, rules ...string) qemu.Config {
	t.Helper()
	p := project{dir: t.TempDir()}
	const profile = "version: 1\nbutane: [faults.bu]\n"
	write(t, p.dir+"/profiles/plain.yaml", profile)
	write(t, p.dir+"/profiles/faults.bu", fragment)
	write(t, p.dir+"/profiles/probe.sh", probe)
	stdout, code := p.try(t, "render", "--role", "plain", "--json")
	var report struct{ Findings diag.List }
	must(t, json.Unmarshal([]byte(stdout), &report))
	var found []string
	waivers := "waivers:\n"
	for _, f := range report.Findings {
		found = append(found, f.Rule)
		waivers += fmt.Sprintf("  - {rule: %s, path: %s, reason: to see it fail}\n", f.Rule, f.File)
	}
	slices.Sort(found)
	if code != 1 || !slices.Equal(found, rules) {
		t.Fatalf("render exited with %d and the rules %q, want 1 and %q", code, found, rules)
	}
	write(t, p.dir+"/profiles/plain.yaml", profile+waivers)
	p.imgforge(t, "render", "--role", "plain")
	return qemu.Config{Disks: []qemu.Disk{{Path: overlay(t, open(t).QEMUDisk), Format: "qcow2"}},
		Ignition: p.dir + "/out/plain.ign", NICs: []qemu.NIC{{}}}
}

func TestLongFaultsInUnitsFailAsTheMessagesSay(t *testing.T) {
	found := bootAndCut(t, renderWaived(t, unitFaults, "keyfile-mode",
		"program-missing", "program-not-executable", "script-crlf", "script-no-shebang",
		"unit-cycle", "unit-missing", "unit-missing-account", "unit-missing-file",
		"unit-mount-name", "unit-no-install", "unit-refused", "unit-second-execstart"))
	const cannotExecute, refused = "ExecMainStatus=203", "LoadState=bad-setting"
	want := facts{
		"sound": "Result=success.*ActiveState=active", "missing": cannotExecute,
		"mode": cannotExecute, "crlf": cannotExecute, "shebang": cannotExecute,
		"user": "ExecMainStatus=217", "envfile": "Result=resources", "second": refused, "oneshot": refused, "mount": refused,
		"absent": "LoadState=not-found", "noinstall": "ExecMainStartTimestampMonotonic=0 .*ActiveState=inactive",
		"cycle": "deleted to break ordering cycle", "profiles": `^(?:(?:sound|lo|Wired connection \d) ?)+$`,
	}
	found.want(t, want)
	found.want(t, facts{"profiles": "sound"})
	for name := range want {
		t.Logf("%s: %s", name, found[name])
	}
}

func TestLongFaultsInIgnitionStopTheBoot(t *testing.T) {
	report := newProject(t, settings{cluster: "payload: download\n", files: map[string]string{
		"profiles/plain.yaml": "version: 1\nbutane: [fault.bu]\n" +
			"waivers: [{rule: path-exists, path: /etc/login.defs, reason: to see it fail}]\n",
		"profiles/fault.bu": "variant: fcos\nversion: 1.6.0\nstorage:\n" +
			"  files: [{path: /etc/login.defs, contents: {inline: x}}]\n",
	}}).test(t, "--role", "plain")
	if f := report.Failure; f == nil || f.Cause != boottest.CauseIgnition ||
		!strings.Contains(f.Message, "exists there already and overwrite is false") {
		t.Fatal(report.Text())
	}
}
