package media

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/qemu"
)

func TestABakeHasOneCPUOnAnOldEmulator(t *testing.T) {
	path := os.Getenv("PATH")
	for version, cpus := range map[string]int{"7.2.0": 1, "10.0.0": 4} {
		dir := t.TempDir()
		script := "#!/bin/sh\necho QEMU emulator version " + version + "\n" // it runs no guest, so the trial of KVM fails
		err := os.WriteFile(filepath.Join(dir, "qemu-system-aarch64"), []byte(script), 0o755)
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir+string(os.PathListSeparator)+path)
		machine := qemu.Config{Arch: "aarch64", CPUs: 4}
		how, err := accelerate(t.Context(), &machine)
		if err != nil || machine.CPUs != cpus || strings.Contains(how, "QEMU 8.1") != (cpus == 1) {
			t.Errorf("QEMU %s: %d CPUs, described as %q, with the error %v", version, machine.CPUs, how, err)
		}
	}
}
