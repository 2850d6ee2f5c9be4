package qemu

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"time"
)

const (
	trialMark = '@'
	// An accelerated trial takes a fraction of a second; the rest is for a busy host.
	trialTimeout = 5 * time.Second
)

var accelerators sync.Map // architecture's name → accelerator

// Accelerator returns kvm or hvf if a tiny guest of the architecture really
// runs with it, and otherwise tcg, which is emulation. The trial is needed
// because nested hosts can offer a /dev/kvm that hangs or crashes its guests. A process remembers
// the answer.
func Accelerator(ctx context.Context, arch string) (string, error) {
	a, _, err := findQEMU(arch)
	if err != nil {
		return "", err
	}
	if known, ok := accelerators.Load(a.String()); ok {
		return known.(string), nil
	}
	found := map[string]string{"linux": "kvm", "darwin": "hvf"}[runtime.GOOS]
	if found == "" || a.GoName() != runtime.GOARCH || trial(ctx, a, found) != nil {
		found = "tcg"
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	accelerators.Store(a.String(), found)
	return found, nil
}

// trial boots the architecture's trial program and waits for its mark.
func trial(ctx context.Context, arch architecture, accelerator string) error {
	dir, err := os.MkdirTemp("", "qemu-trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "trial")
	if err := os.WriteFile(program, arch.trial(), 0o600); err != nil {
		return err
	}
	config := Config{Arch: arch.String(), Accelerator: accelerator, MemoryMiB: 128}
	if arch.HasBIOS() {
		config.Disks = []Disk{{Path: program, ReadOnly: true}}
	} else {
		config.Kernel = program
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	vm, err := Start(ctx, config)
	if err != nil {
		return err
	}
	defer vm.Kill()
	_, err = vm.Await(ctx, regexp.MustCompile(string(trialMark)+"$"))
	return err
}

// trialBootSector returns a disk that prints trialMark. By the time it runs, the BIOS has changed processor modes,
// started the second CPU and read a disk. A KVM that only interprets its guest gets that far too, though no kernel
// would run on it, so the program includes an instruction that KVM cannot interpret.
func trialBootSector() []byte {
	return bootSector(
		0xfa,       // cli, or the BIOS's timer could print the rest of its last message after the mark
		0xd9, 0xe8, // fld1, which KVM cannot interpret
		0xba, 0xf8, 0x03, // mov dx, 0x3f8
		0xb0, trialMark, 0xee, // mov al, mark; out dx, al
		0xb0, '\n', 0xee, // mov al, '\n'; out dx, al
		0xf4, 0xeb, 0xfd, // hlt, for ever
	)
}

// bootSector returns a disk that a BIOS boots into code.
func bootSector(code ...byte) []byte {
	disk := make([]byte, 1<<20) // large enough to have a geometry
	copy(disk, code)
	disk[510], disk[511] = 0x55, 0xaa
	return disk
}

func trialARMKernel() (code []byte) {
	for _, instruction := range []uint32{
		0xd2a12000,                // mov x0, #0x09000000, the serial port
		0x52800001 | trialMark<<5, // mov w1, #mark
		0x39000001,                // strb w1, [x0]
		0x52800001 | '\n'<<5,      // mov w1, #'\n'
		0x39000001,                // strb w1, [x0]
		0x14000000,                // b .
	} {
		code = binary.LittleEndian.AppendUint32(code, instruction)
	}
	return code
}
