//go:build rig

package rig_test

import (
	"bytes"
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/testdata/rig"
)

//go:embed probe.sh
var probe string

// bootLimit allows for emulation on a busy host.
const bootLimit = 15 * time.Minute

func open(t testing.TB) *rig.Rig {
	t.Helper()
	r, err := rig.Open()
	must(t, err)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func write(t testing.TB, path, contents string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

// facts are what probe.sh printed.
type facts map[string]string

var (
	factLine = regexp.MustCompile(`(?m)^FACT ([\w-]+)=(.*?)\r*$`)
	lastLine = regexp.MustCompile(`^FACT done=|mergency mode|Emergency Shell|Kernel panic|No bootable device|grub( rescue)?>`)
)

// bootAndCut runs a machine until its probe is done. It may not reboot on the way.
func bootAndCut(t *testing.T, config qemu.Config) facts {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), bootLimit)
	defer cancel()
	log, err := os.CreateTemp(t.ArtifactDir(), "console-*.log")
	must(t, err)
	defer log.Close()
	config.Console = log
	if config.NICs == nil {
		config.NICs = []qemu.NIC{{}}
	}
	start := time.Now()
	vm, err := qemu.Start(ctx, config)
	must(t, err)
	defer vm.Kill()
	last, err := vm.Await(ctx, lastLine)
	t.Logf("ran for %s", time.Since(start).Round(time.Second))
	vm.Kill()
	console, readErr := os.ReadFile(log.Name())
	must(t, readErr)
	if err != nil || last[0] != "FACT done=" {
		t.Fatalf("the boot failed (%v, %q) after:\n%s", err, last, bytes.ToValidUTF8(console[max(len(console)-8000, 0):], nil))
	}
	found := facts{}
	for _, match := range factLine.FindAllStringSubmatch(string(console), -1) {
		found[match[1]] = match[2]
	}
	return found
}

// want checks facts against regular expressions.
func (f facts) want(t *testing.T, patterns facts) {
	t.Helper()
	for name, pattern := range patterns {
		if value, ok := f[name]; !ok || !regexp.MustCompile(pattern).MatchString(value) {
			t.Errorf("%s is %q (printed: %t), want %q", name, value, ok, pattern)
		}
	}
}

// overlay returns a new disk that starts as a copy of a qcow2 file.
func overlay(t *testing.T, base string) string {
	t.Helper()
	disk := filepath.Join(t.TempDir(), "disk.qcow2")
	run(t, "qemu-img", "create", "-q", "-f", "qcow2", "-F", "qcow2", "-b", base, disk)
	return disk
}
