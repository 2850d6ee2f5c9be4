//go:build rig

package rig_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"testing"
)

// The rig's OS lacks these modules. can-raw needs can, and pcspkr drives a device of every PC.
var addedModules = []string{"net/can/can.ko.xz", "net/can/can-raw.ko.xz",
	"net/can/can-bcm.ko.xz", "drivers/input/misc/pcspkr.ko.xz"}

// A live boot takes the extension, whatever the payload.
func TestLongExtensionLoadsAddedModules(t *testing.T) {
	kernels, err := os.ReadDir(open(t).Modules)
	must(t, err)
	release := kernels[0].Name()
	files := map[string]string{"profiles/plain.yaml": `version: 1
layers: [modules]
tests:
  - name: modules
    run: |
      set -ex
      udevadm settle
      test -d /sys/module/can_raw
      test -d /sys/module/pcspkr
      test ! -d /sys/module/can_bcm
      modprobe can-proto-2
      test -d /sys/module/can_bcm
      modprobe dummy
`}
	layer := "version: 1\nfiles:\n  - {path: /usr/lib/modules-load.d/can.conf, inline: can-raw}\n"
	for _, name := range addedModules {
		module, err := os.ReadFile(filepath.Join(open(t).Modules, release, "kernel", name))
		must(t, err)
		files["layers/"+path.Base(name)] = string(module)
		layer += fmt.Sprintf("  - {path: /usr/lib/modules/%s/extra/%s, local: %[2]s}\n", release, path.Base(name))
	}
	files["layers/modules.yaml"] = layer
	const node = "nodes:\n  - {name: n1, role: plain, mac: 52:54:00:00:02:01, address: 192.0.2.31/24}\n"
	report := newProject(t, settings{cluster: baked + lan + node, files: files}).test(t, "--boot", "pxe", "--timeout", "20m")
	if !report.Passed || report.Status("n1", "test:modules") != "passed" {
		t.Fatalf("the boot failed: %+v", report.Failure)
	}
}
