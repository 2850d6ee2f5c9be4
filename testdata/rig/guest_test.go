//go:build rig

package rig_test

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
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

// object is part of an Ignition config.
type object = map[string]any

func dataURL(contents string) string {
	return "data:;base64," + base64.StdEncoding.EncodeToString([]byte(contents))
}

// probing returns a config that runs probe.sh, with the shell commands in more at its end.
func probing(more string) object {
	file := func(path, contents string) object {
		return object{"path": path, "mode": 0o755, "contents": object{"source": dataURL(contents)}}
	}
	return object{
		"ignition": object{"version": "3.4.0"},
		"storage": object{"files": []object{
			file("/opt/written", "by Ignition"), file("/usr/local/bin/probe", probe), file("/etc/probe.more", more),
		}},
		"systemd": object{"units": []object{
			{"name": "probe.service", "enabled": true, "contents": "[Service]\nExecStart=/usr/local/bin/probe\n[Install]\nWantedBy=multi-user.target\n"},
			{"name": "containerd.service", "enabled": true},
			{"name": "serial-getty@ttyS0.service", "mask": true},
		}},
	}
}

func encode(t *testing.T, config object) string {
	t.Helper()
	data, err := json.Marshal(config)
	must(t, err)
	return string(data)
}

func configFile(t *testing.T, config object) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "config.ign"), encode(t, config))
}

// facts are what probe.sh printed.
type facts map[string]string

var (
	factLine = regexp.MustCompile(`(?m)^FACT ([\w-]+)=(.*?)\r*$`)
	lastLine = regexp.MustCompile(`^FACT done=|mergency mode|Emergency Shell|Kernel panic|No bootable device|grub( rescue)?>`)
)

// boot runs a machine until its probe powers it off. It may not reboot on the way.
func boot(t *testing.T, config qemu.Config) facts {
	t.Helper()
	return bootThen(t, config, (*qemu.VM).Wait)
}

// bootAndCut is like boot, but cuts the power as soon as the probe is done.
func bootAndCut(t *testing.T, config qemu.Config) facts {
	t.Helper()
	return bootThen(t, config, func(vm *qemu.VM, _ context.Context) error {
		vm.Kill()
		return nil
	})
}

func bootThen(t *testing.T, config qemu.Config, end func(*qemu.VM, context.Context) error) facts {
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
	finished := err == nil && last[0] == "FACT done="
	if finished {
		err = end(vm, ctx)
	}
	console, readErr := os.ReadFile(log.Name())
	must(t, readErr)
	if !finished || err != nil {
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

// firstBootDone is what a disk shows once its first boot has succeeded.
var firstBootDone = facts{"boot": "firstboot': No such file.*config.ign': No such file"}

// wantFirstBoot checks what every first boot must show.
func (f facts) wantFirstBoot(t *testing.T, platform string) {
	t.Helper()
	f.want(t, facts{
		"state": "^running$", "failed": "^$", "usr": "Read-only file system",
		"ignition": "^true$", "written": "^by Ignition$", "stateroot": "^fedora-coreos$",
		"links":    "^/var/opt /var/usrlocal /var/home /var/roothome /usr/bin$",
		"core":     "^core adm sudo .*wheel",
		"services": "^active active active active active$",
	})
	for _, argument := range []string{"ignition.firstboot", "ignition.platform.id=" + platform} {
		if !strings.Contains(" "+f["cmdline"]+" ", " "+argument+" ") {
			t.Errorf("%s is not among the kernel arguments: %s", argument, f["cmdline"])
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
