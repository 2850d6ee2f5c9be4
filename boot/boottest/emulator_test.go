package boottest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const oops = "[ 6.5] Oops: int3: 0000 [#1] PREEMPT SMP NOPTI"

func TestAKernelThatCrashesIsNotStartedAgain(t *testing.T) {
	inLab(t, twoNodes, Options{Nodes: []string{"m1"}}, func(t *testing.T, l *lab) {
		l.boots["m1"] = func(f *fake, number int) {
			if number > 1 {
				t.Errorf("it was started %d times", number)
			}
			f.print(oops)
		}
		wantFailure(t, l.test(), "m1 kernel one-boot kernel-panic", "the kernel panicked", "int3", 10)
	})
}

func TestOnlyAnOldEmulatorIsSaidToUseOneThread(t *testing.T) {
	for version, said := range map[string]bool{"7.2.0": true, "8.1.0": false} {
		dir := t.TempDir()
		script := "#!/bin/sh\necho QEMU emulator version " + version + "\n"
		err := os.WriteFile(filepath.Join(dir, "qemu-system-x86_64"), []byte(script), 0o755)
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		var notices strings.Builder
		err = newEnv(t.Context(), Options{Progress: &notices}).noteEmulation("x86_64")
		if err != nil || strings.Contains(notices.String(), "share one thread") != said {
			t.Errorf("QEMU %s: the notices are %q, with the error %v", version, notices.String(), err)
		}
	}
}
