package boottest

import (
	"fmt"
	"testing"
)

const oops = "[ 6.5] Oops: int3: 0000 [#1] PREEMPT SMP NOPTI"

// onOldQEMU tests a master whose first starts each end in crash.
func onOldQEMU(t *testing.T, crashes int, crash func(*fake), judge func(*testing.T, *Report)) {
	inLab(t, twoNodes, Options{Nodes: []string{"m1"}}, func(t *testing.T, l *lab) {
		l.unreliable = true
		l.boots["m1"] = func(f *fake, number int) {
			if number <= crashes {
				crash(f)
			} else {
				f.number, f.id = 1, fmt.Sprintf("%x-1", f.machine.name) // the disk is as new
				f.startUp()
			}
		}
		judge(t, l.test())
	})
}

func TestAKernelThatTheEmulatorCrashesStartsAgain(t *testing.T) {
	for crashes, crash := range map[int]func(*fake){mostRestarts: func(f *fake) { f.print(oops) }, 1: func(*fake) {}} {
		onOldQEMU(t, crashes, crash, func(t *testing.T, r *Report) {
			wantPass(t, r)
			if seconds, _ := r.Seconds("m1", StageKernel); seconds != kernelAt.Seconds() {
				t.Errorf("the kernel started at %v s, which counts the crash", seconds)
			}
		})
	}
}

func TestACrashThatRepeatsOrComesLateFails(t *testing.T) {
	onOldQEMU(t, mostRestarts+1, func(f *fake) { f.print(oops) }, func(t *testing.T, r *Report) {
		wantFailure(t, r, "m1 kernel one-boot kernel-panic", "QEMU before 8.1", "int3", 10)
	})
	onOldQEMU(t, 2, func(*fake) {}, func(t *testing.T, r *Report) {
		wantFailure(t, r, "m1 kernel one-boot no-boot", "--memory", "", 361)
	})
	// Ignition may have written to the disk.
	onOldQEMU(t, 1, func(f *fake) { f.wait(10); f.started("systemd-journald.service"); f.print(oops) }, func(t *testing.T, r *Report) {
		wantFailure(t, r, "m1 ignition one-boot kernel-panic", "QEMU before 8.1", "int3", 20)
	})
}
