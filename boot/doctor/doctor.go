// Package doctor finds out which of the programs that imgforge runs this
// machine has. It looks for each with the code that will use it.
//
// This package is for imgforge's own commands, and may change in any release.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/qemu"
)

// Report is the state of this machine, for nodes of one architecture.
type Report struct {
	Arch  distro.Arch `json:"arch"`
	Tools []Tool      `json:"tools"`
	// Accelerator is kvm, hvf or tcg, and empty without a working QEMU.
	Accelerator string `json:"accelerator,omitempty"`
	// WhyEmulated explains tcg.
	WhyEmulated string `json:"whyEmulated,omitempty"`
	// OneThread is set if the emulated CPUs of a machine share a thread, as QEMU is older than 8.1.
	OneThread bool `json:"oneThread,omitempty"`
	// Install has a command for each system that gets the missing tools.
	Install []Install `json:"install"`
}

// Tool is a program or a file.
type Tool struct {
	Name      string `json:"name"`
	NeededFor string `json:"neededFor"`
	// Optional is set unless building a disk and testing it needs the tool.
	Optional bool `json:"optional"`
	Found    bool `json:"found"`
	// Detail says where the tool is, or what is wrong with one that is there.
	Detail string `json:"detail,omitempty"`
	// Advice is for systems that have no package.
	Advice   string   `json:"advice,omitempty"`
	Packages Packages `json:"packages"`
}

// errAbsent means that a tool is not installed, which needs no further detail.
var errAbsent = errors.New("absent")

// Examine tries the tools for x86_64 or aarch64 nodes.
func Examine(ctx context.Context, arch distro.Arch) (Report, error) {
	target, ok := targets[arch]
	if !ok {
		return Report{}, fmt.Errorf("unknown architecture %q: want x86_64 or aarch64", arch)
	}
	report := Report{Arch: arch}
	for _, c := range catalogue(arch, target) {
		detail, err := c.find(ctx)
		c.Found = err == nil
		if c.Found {
			c.Detail = detail
		} else if !errors.Is(err, errAbsent) {
			c.Detail = err.Error()
		}
		report.Tools = append(report.Tools, c.Tool)
	}
	report.Install = installCommands(report.Tools)
	if hasQEMU := report.Tools[0].Found; hasQEMU {
		var err error
		if report.Accelerator, err = qemu.Accelerator(ctx, arch.String()); err != nil {
			return Report{}, err
		}
	}
	if report.Accelerator == "tcg" {
		report.WhyEmulated = whyEmulated(runtime.GOOS, arch.GoName() == runtime.GOARCH, "/dev/kvm")
		parallel, err := qemu.EmulatesInParallel(ctx, arch.String())
		if err != nil {
			return Report{}, err
		}
		report.OneThread = !parallel
	}
	return report, context.Cause(ctx)
}

// Missing names the tools that are neither found nor optional.
func (r Report) Missing() (names []string) {
	for _, tool := range r.Tools {
		if !tool.Found && !tool.Optional {
			names = append(names, tool.Name)
		}
	}
	return names
}

func whyEmulated(goos string, native bool, kvm string) string {
	if !native {
		return "the nodes' architecture is not this machine's"
	}
	if goos != "linux" {
		return "a trial guest did not run with hardware acceleration"
	}
	device, err := os.OpenFile(kvm, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "there is no " + kvm + "; turn on virtualisation in the firmware, or nested virtualisation in the hypervisor"
	case errors.Is(err, fs.ErrPermission):
		return "you may not use " + kvm + "; join the group kvm and log in again"
	case err != nil:
		return err.Error()
	}
	device.Close()
	return kvm + " opens, but a trial guest did not run with it, as happens on some nested hosts"
}
