//go:build lab

package lab_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/imgforge/imgforge/testdata/lab"
	"github.com/imgforge/imgforge/testdata/rig"
)

// kernelSettings returns those that all namespaces share, and that a node would change on a machine of its own.
func kernelSettings() map[string]string {
	ownDoing := []string{"ns_last_pid", "perf_event_max_sample_rate", "tainted"}
	settings := map[string]string{}
	for _, pattern := range []string{"/proc/sys/[fkv]*/*", "/proc/sys/[fkv]*/*/*", "/sys/module/nf_conntrack/parameters/*"} {
		paths, _ := filepath.Glob(pattern) // the patterns are valid
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Mode()&0o600 == 0o600 &&
				!slices.Contains(ownDoing, filepath.Base(path)) {
				value, _ := os.ReadFile(path) // some cannot be read
				settings[path] = string(value)
			}
		}
	}
	return settings
}

func changedSince(before map[string]string) (err error) {
	for path, now := range kernelSettings() {
		if was, known := before[path]; known && was != now {
			err = errors.Join(err, fmt.Errorf("the host's %s was %q, and is %q", path, was, now))
		}
	}
	return err
}

const victimVariable = "IMGFORGE_LAB_VICTIM"

// TestLabLeavesNothingAfterAKill runs itself again, as a lab within this one.
func TestLabLeavesNothingAfterAKill(t *testing.T) {
	if os.Getenv(victimVariable) != "" {
		bootAndStay(t)
	}
	parent := filepath.Join(os.Getenv("IMGFORGE_LAB_CGROUP"), "outer")
	must(t, os.Mkdir(parent, 0o755))
	cgroup, err := os.Open(parent)
	must(t, err)
	defer cgroup.Close()
	victim := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimVariable+"=yes", "IMGFORGE_LAB_PART=")
	victim.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	victim.Stderr = t.Output()
	output, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "booted\n" {
		t.Fatalf("the other lab says %q", line)
	}

	traces := func() (found []string) {
		found, _ = filepath.Glob(parent + "/*/cgroup.procs")
		processes, _ := os.ReadFile(parent + "/cgroup.procs")
		disks, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
		for _, disk := range disks {
			if file, _ := os.ReadFile(disk); strings.Contains(string(file), t.Name()) {
				found = append(found, disk)
			}
		}
		return append(found, strings.Fields(string(processes))...)
	}
	if running := strings.Join(traces(), " "); !strings.Contains(running, "imgforge-lab-") || !strings.Contains(running, "loop") {
		t.Errorf("a running lab shows only as %s", running)
	}
	must(t, victim.Process.Kill())
	victim.Wait()
	lab.Await(t, "the other lab's end", func() error {
		if left := traces(); len(left) > 0 {
			return fmt.Errorf("%s remain", left)
		}
		return nil
	})
}

func bootAndStay(t *testing.T) {
	r, err := rig.Open()
	must(t, err)
	image, err := lab.Unpack(r, r.BaseImage, t.TempDir())
	must(t, err)
	n := lab.NewNode(t, "n1", image, []byte(`{"ignition":{"version":"3.4.0"}}`))
	n.PowerOn()
	n.Await("systemctl is-active basic.target")
	fmt.Println("booted")
	n.AwaitConsole("what no node says")
}
