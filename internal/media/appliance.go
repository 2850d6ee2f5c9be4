package media

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/erofs/go-erofs"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/qemu"
)

// applianceArguments start nothing but the bake. The machine has no network and
// runs only the OS's own programs. SELinux stays on, or /etc would get no labels.
var applianceArguments = []string{
	"ignition.firstboot", "ignition.platform.id=qemu", "systemd.unit=imgforge-bake.service",
	"enforcing=0", "audit=0", "mitigations=off", "cryptomgr.notests", "init_on_alloc=0", "quiet", "panic=-1",
}

// appliance returns the machine that bakes a disk, whose files it writes to scratch.
func (j *job) appliance(ctx context.Context, disk, layout string, live []string, scratch string) (qemu.Config, error) {
	image := filepath.Join(scratch, "image")
	machine := qemu.Config{
		Arch: j.lock.OS.Arch, CPUs: min(runtime.NumCPU(), 4),
		Kernel: live[0], Initrd: filepath.Join(scratch, "initrd"), Ignition: filepath.Join(scratch, "config.ign"),
		KernelArguments: append([]string{"console=ttyS0"}, applianceArguments...),
		Disks:           []qemu.Disk{{Path: disk, Serial: "target"}, {Path: image, Serial: "image", ReadOnly: true}},
	}
	if machine.Arch == "aarch64" { // whose kernel is an EFI program
		machine.KernelArguments[0], machine.UEFI = "console=ttyAMA0", true
	}
	config := ignitionConfig{Ignition: settings(nil).Ignition}
	config.addFile("/etc/imgforge/bake.sh", guest("bake.sh"))
	config.addFile("/etc/imgforge/origin", []byte(j.origin()))
	config.Systemd.Units = []ignitionUnit{{Name: "imgforge-bake.service", Contents: string(guest("bake.service"))}}
	text, err := json.Marshal(config)
	if err := errors.Join(err, os.WriteFile(machine.Ignition, text, 0o600)); err != nil {
		return machine, err
	}
	if err := concatenate(ctx, machine.Initrd, live[1:]); err != nil {
		return machine, err
	}
	size, err := fileSize(machine.Initrd)
	// The kernel holds the initrd twice, in a filesystem that may take half of the memory.
	machine.MemoryMiB = int(3*size/mebibyte) + 1536
	return machine, errors.Join(err, create(image, func(f *os.File) error {
		w := erofs.Create(f, erofs.WithTempDir(scratch))
		return errors.Join(w.CopyFrom(os.DirFS(layout)), w.Close())
	}))
}

// concatenate joins initrds, each of which must start at a multiple of four bytes.
func concatenate(ctx context.Context, path string, parts []string) error {
	return create(path, func(out *os.File) error {
		for _, part := range parts {
			f, err := os.Open(part)
			if err != nil {
				return err
			}
			size, err := io.Copy(out, f)
			f.Close()
			if err == nil {
				_, err = out.Write(zeros[:roundUp(size, 4)-size])
			}
			if err := errors.Join(err, context.Cause(ctx)); err != nil {
				return err
			}
		}
		return nil
	})
}

// bakeLimit ends an appliance that hangs, and allows for emulation on a busy host.
const bakeLimit = 2 * time.Hour

var (
	bakeStep = regexp.MustCompile(`imgforge-bake: step ([ -~]*)`)
	bakeEnd  = regexp.MustCompile(`imgforge-bake: ended with (\d+)|[Ee]mergency (mode|[Ss]hell)|Kernel panic|Failed to start .*imgforge-bake`)
)

// runAppliance runs the bake to its end. If that fails, it leaves the console in the file log.
func (j *job) runAppliance(ctx context.Context, machine qemu.Config, log string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, bakeLimit, fmt.Errorf("it took over %s", bakeLimit))
	defer cancel()
	console := &bakeConsole{job: j, start: time.Now()}
	machine.Console = console
	vm, err := qemu.Start(ctx, machine)
	if err != nil {
		return err
	}
	end, err := vm.Await(ctx, bakeEnd)
	vm.Kill() // the disk is unmounted, and QEMU holds nothing back of a raw one
	switch {
	case err == nil && end[1] == "0":
		os.Remove(log)
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return context.Cause(ctx)
	case err == nil:
		err = errors.New(end[0])
	}
	var lines []string
	for line := range strings.Lines(lastLines(string(console.text), 15)) {
		lines = append(lines, "\n  "+diag.Printable(strings.TrimSpace(line)))
	}
	failure := fmt.Errorf("baking failed (%w); the console is in %s, and ends with:%s", err, log, strings.Join(lines, ""))
	return errors.Join(failure, os.WriteFile(log, console.text, 0o644))
}

// bakeConsole keeps the appliance's console, and reports its steps.
type bakeConsole struct {
	job   *job
	start time.Time
	text  []byte
	seen  int // where the search for steps goes on
}

func (c *bakeConsole) Write(p []byte) (int, error) {
	c.text = append(c.text, p...)
	whole := bytes.LastIndexByte(c.text, '\n') + 1
	for _, step := range bakeStep.FindAllSubmatch(c.text[c.seen:whole], -1) {
		c.job.logf("  %4.0f s  %s", time.Since(c.start).Seconds(), step[1])
	}
	c.seen = whole
	return len(p), nil
}
