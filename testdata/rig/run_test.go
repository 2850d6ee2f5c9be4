//go:build rig

package rig_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/boottest"
)

// A role without Kubernetes, whose card and disk QEMU cannot name by itself.
var bastion = settings{
	cluster: "payload: download\n" + lan + `tests: [{name: lookup, run: "! getent hosts time.example.com"}]
nodes:
  - {name: m1, role: master}
  - name: b1
    role: bastion
    address: 192.0.2.31/24
    network: {interface: eno1}
    disks: {var: {serial: a serial that is too long for virtio}}
`,
	files: map[string]string{"profiles/bastion.yaml": "version: 1\n"},
}

func TestLongRunOffersSSHAndDiesWithItsMachines(t *testing.T) {
	p, program, logs := newProject(t, bastion), filepath.Join(t.TempDir(), "imgforge"), filepath.Join(t.ArtifactDir(), "my logs")
	run(t, "go", "build", "-o", program, "../../cmd/imgforge")
	cmd := exec.CommandContext(t.Context(), program, "-C", p.dir, "run",
		"--json", "--node", "b1", "--boot", "pxe", "--cpus", "2", "--logs", logs)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	defer cmd.Wait()
	defer cmd.Process.Kill()
	var report boottest.Report
	must(t, json.NewDecoder(stdout).Decode(&report))
	if !report.Passed {
		t.Fatal(report.Text())
	}
	if !strings.Contains(report.Text(), "dns time.example.com") {
		t.Errorf("the look-up is not listed: %+v", report.Contacts)
	}
	seen := run(t, "ssh", "-F", report.Access.SSHConfig, "-o", "BatchMode=yes",
		"b1", "ip -o address show eno1 && findmnt -no SOURCE /var")
	if !strings.Contains(seen, "192.0.2.31/24") || !strings.Contains(seen, "/dev/vda") {
		t.Errorf("over SSH: %s", seen)
	}

	children := strings.Fields(run(t, "pgrep", "-P", strconv.Itoa(cmd.Process.Pid)))
	if len(children) != 2 {
		t.Fatalf("want a machine and its network, got the processes %q", children)
	}
	must(t, cmd.Process.Kill())
	for _, pid := range children {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			if line, _ := os.ReadFile("/proc/" + pid + "/cmdline"); !bytes.Contains(line, []byte("qemu")) {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("QEMU %s outlived imgforge", pid)
			}
		}
	}
}
