package qemu

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"sync"
	"time"
)

// versionTimeout keeps a QEMU that hangs from hanging its caller.
const versionTimeout = time.Minute

type version struct{ major, minor int }

var versions sync.Map // program's path → version

// EmulatesInParallel reports whether each emulated CPU of a machine gets a thread
// of the host, which takes QEMU 8.1 or later. Otherwise they take turns on one.
//
// An older QEMU locks a page of the guest's code only after it has translated it,
// so it can miss another CPU's write to that page. Linux patches itself through
// breakpoints; a CPU that goes on running a removed one dies with "Oops: int3".
// QEMU's commit deba78709a, "accel/tcg: Always lock pages before translation",
// fixed that. On one thread no CPU can write while another translates.
func EmulatesInParallel(ctx context.Context, arch string) (bool, error) {
	_, program, err := findQEMU(arch)
	if err != nil {
		return false, err
	}
	v, err := versionOf(ctx, program)
	return v.major > 8 || v.major == 8 && v.minor >= 1, err
}

// versionOf asks a program once. A version that cannot be read is 0.0, so it counts as old.
func versionOf(ctx context.Context, program string) (version, error) {
	known, ok := versions.Load(program)
	if ok {
		return known.(version), nil
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--version")
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return version{}, fmt.Errorf("asking %s for its version: %w", program, context.Cause(ctx))
	}
	if err != nil {
		return version{}, fmt.Errorf("%s --version fails (%v): %s", program, err, bytes.TrimSpace(output))
	}
	var v version
	_, number, _ := bytes.Cut(output, []byte("QEMU emulator version "))
	_, _ = fmt.Sscanf(string(number), "%d.%d", &v.major, &v.minor)
	versions.Store(program, v)
	return v, nil
}
