package boottest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/qemu/vnet"
)

func backOffOf(delay, name, namespace, uid string) string {
	return fmt.Sprintf(
		`E1225 pod_workers.go:1324] "Error syncing pod, skipping" err="failed to \"StartContainer\" for \"%[2]s\" `+
			`with CrashLoopBackOff: `+
			`\"back-off %[1]s restarting failed container=%[2]s pod=%[2]s-m1_%[3]s(%[4]s)\""`, delay, name, namespace, uid)
}

// after returns a boot that gets to multi-user at 30 s, and then does more.
func after(more func(*fake)) func(*fake, int) {
	return func(f *fake, _ int) {
		f.switchRoot()
		f.multiUser()
		more(f)
	}
}

func backingOff(name, namespace, uid string, delays ...string) func(*fake) {
	return func(f *fake) {
		for _, delay := range delays {
			f.says(kubeletUnit, backOffOf(delay, name, namespace, uid))
			f.wait(5)
		}
	}
}

func TestFaultsAreNamedEarly(t *testing.T) {
	for name, test := range map[string]struct {
		boot    func(*fake, int) // m1's
		answers map[string]reply
		want    string // stage, check and cause
		message string
		line    string
		by      float64
	}{
		"nothing to boot": {
			boot: func(f *fake, _ int) { f.print("No bootable device.") },
			want: "kernel one-boot no-boot", line: "No bootable", by: 1,
		},
		"a panic": {
			boot: func(f *fake, _ int) { f.print("[ 2.1] Kernel panic - not syncing: VFS: Unable to mount root fs") },
			want: "kernel one-boot kernel-panic", line: "VFS", by: 1,
		},
		"a breakpoint": {
			boot: func(f *fake, _ int) { f.print(oops) },
			want: "kernel one-boot kernel-panic", message: "panicked", by: 1,
		},
		"silence": {boot: func(*fake, int) {}, want: "kernel one-boot no-boot", message: "--memory", by: 361},
		"no probe": {boot: func(f *fake, _ int) { f.print("[ OK ] Reached target Multi-User System.") },
			want: "kernel one-boot no-boot", message: "systemd 256", by: 61},
		"a URL that never answers": {
			boot: func(f *fake, _ int) {
				for i := 1; f.ctx.Err() == nil; i++ {
					f.wait(5)
					f.log(entry{Identifier: "ignition",
						Message: field(fmt.Sprint("files: op(1): GET http://me:secret@files/x: attempt #", i))})
				}
			},
			want: "ignition ignition ignition", message: "cannot fetch http://me:(hidden)@files/x", by: 81,
		},
		"emergency mode": {
			boot: func(f *fake, _ int) {
				f.wait(10)
				f.says("coreos-livepxe-rootfs.service", "rootfs hash mismatch")
				f.failed("coreos-livepxe-rootfs.service")
				f.systemd(idJobBegun, "emergency.service", "Starting")
			},
			want: "ignition units emergency", message: "as coreos-livepxe-rootfs.service failed: rootfs hash mismatch", by: 11,
		},
		"a reboot without a word": {
			boot: after(func(f *fake) { f.started("agent.service"); f.end(qemu.ErrRebooted) }),
			want: "kubelet one-boot reboot", message: "the last service to start was agent.service", by: 31,
		},
		"a unit's SuccessAction": {
			boot: after(func(f *fake) { f.systemd("", "", "Rebooting: unit once.service succeeded") }),
			want: "kubelet one-boot reboot", message: "once.service rebooted the machine", by: 31,
		},
		"logind names the caller": {
			boot: after(func(f *fake) {
				f.says("systemd-logind.service", "reboot requested from client PID 9 ('zincati') (unit zincati.service)...")
				f.log(entry{ID: idShutdown, Message: "System is rebooting."})
			}),
			want: "kubelet one-boot reboot", message: "zincati.service rebooted the machine", by: 31,
		},
		"kexec": {boot: after(func(f *fake) { f.id = "next"; f.started("a.service") }),
			want: "kubelet one-boot reboot", by: 31},
		"power-off": {boot: after(func(f *fake) { f.end(errPoweredOff) }), want: "kubelet one-boot power-off", by: 31},
		"a failed unit": {
			boot:    after(func(f *fake) { f.says("a.service", "no licence"); f.failed("a.service") }),
			answers: map[string]reply{"ActiveState": {output: "failed\n"}},
			want:    "kubelet units unit-failed", message: "a.service failed: no licence", by: 31,
		},
		"a crash loop that begins as the test would end": {
			boot: after(func(f *fake) {
				f.join()
				for f.ctx.Err() == nil {
					f.started("late.service")
					f.failed("late.service")
					f.wait(15)
				}
			}),
			want: "checks units crash-loop", message: "late.service keeps failing", by: 81,
		},
		"an etcd that cannot make its first data": {
			boot: after(func(f *fake) {
				script, _ := os.ReadFile("../../profiles/builtin/scripts/etcd.sh")
				_, rest, _ := strings.Cut(string(script), `retry_later() { say "`)
				said, _, _ := strings.Cut(rest, `"`)
				for f.ctx.Err() == nil {
					f.says(kubeletUnit, "flag provided but not defined: -typo")
					f.says(kubeletUnit, said)
					f.wait(5)
				}
			}),
			want: "kubelet api crash-loop", message: "etcd's first start keeps failing", line: "-typo", by: 41,
		},
		"a static pod without its file": {
			boot: after(backingOff("kube-apiserver", "kube-system", "0a1b", "10s")),
			answers: map[string]reply{"kube-system_kube-apiserver-m1_0a1b/kube-apiserver'": {
				output: "2026-12-25T15:00:00Z stderr F open /pki/apiserver.crt: no such file or directory\n",
			}},
			want: "kubelet api crash-loop", message: "kube-apiserver-m1 keeps exiting: open /pki/apiserver.crt", by: 31,
		},
		"a pod that exits for the fourth time": {
			boot: after(backingOff("coredns", "kube-system", "0a-1b", "10s", "10s", "20s", "40s")),
			want: "kubelet pod crash-loop", line: "back-off 40s", by: 46,
		},
		"a pull by CRI-O": {
			boot: after(func(f *fake) { f.says("crio.service", `time="x" level=info msg="Pulling image: quay.io/a/b:1" id=7`) }),
			want: "kubelet no-registry image-pull", message: "the image quay.io/a/b:1 is not preloaded", by: 31,
		},
		"a pull's look-up comes first": {
			boot: after(func(f *fake) {
				f.lab.try(vnet.Attempt{Guest: "m1", Protocol: "dns", Host: "quay.io"})
				f.wait(3)
				f.says("agent.service", "Trying to pull quay.io/a/b:1...")
			}),
			want: "kubelet no-registry image-pull", message: "quay.io/a/b:1 is", by: 34,
		},
		"a repository": {
			boot: after(func(f *fake) {
				f.says("dnf.service", "Could not resolve mirrors.fedoraproject.org")
				f.lab.try(vnet.Attempt{Guest: "m1", Protocol: "dns", Host: "mirrors.fedoraproject.org"})
			}),
			want: "kubelet no-registry contact", line: "dnf[700]: Could not resolve", by: 46,
		},
		"no config": {answers: map[string]reply{"ignition-result": {output: `{"provisioningBootID": "6d31-1"}`}},
			want: "multi-user ignition ignition", message: "without the node's config", by: 21},
		"a booted disk": {
			answers: map[string]reply{"ignition-result": {output: `{"provisioningBootID": "0", "userConfigProvided": true}`}},
			want:    "multi-user ignition ignition", message: "earlier boot", by: 21,
		},
		"a writable /usr": {answers: map[string]reply{"-w /usr": {"/usr overlay rw", 1}},
			want: "checks usr-read-only assertion", line: "overlay rw", by: 55},
		"permissive": {answers: map[string]reply{selinuxState: {output: "0"}},
			want: "checks selinux assertion", message: "permissive", by: 55},
		"SELinux is off": {answers: map[string]reply{selinuxState: {output: "disabled\n"}},
			want: "checks selinux assertion", message: "disabled", by: 55},
		"a broken program": {answers: map[string]reply{"'programs'": {"/usr/bin/kubelet: libx.so => not found", 1}},
			want: "checks programs assertion", line: "libx.so", by: 55},
		"the user's test": {answers: map[string]reply{"/etc/motd": {"no such file", 2}},
			want: "checks test:motd assertion", message: "cluster.yaml:3", line: "no such file", by: 55},
		"a failure that the journal missed": {
			answers: map[string]reply{
				"--failed": {output: "cri-1.scope loaded failed failed x\nb.mount loaded failed failed y\n"},
			},
			want: "checks units unit-failed", message: "b.mount failed", by: 55,
		},
		"no route between pods": {answers: map[string]reply{"'ping'": {"100% packet loss", 1}},
			want: "checks pod-to-pod assertion", message: "10.244.0.1 on w1", line: "packet loss", by: 415},
		"no DNS": {answers: map[string]reply{"'service'": {"does not resolve", 1}},
			want: "checks service-dns assertion", message: "kubernetes.default.svc.cluster.local", by: 415},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
				l.boots["m1"], l.answers["m1"] = test.boot, test.answers
				wantFailure(t, l.test(), "m1 "+test.want, test.message, test.line, test.by)
			})
		})
	}
}

func wantFailure(t *testing.T, r *Report, want, message, line string, by float64) {
	t.Helper()
	f := r.Failure
	if r.Passed || f == nil {
		t.Fatalf("want %s:\n%s", want, r.Text())
	}
	if got := fmt.Sprintf("%s %s %s %s", f.Node, f.Stage, f.Check, f.Cause); got != want || r.Status(f.Node, f.Check) != Failed ||
		!strings.Contains(f.Message, message) || !strings.Contains(strings.Join(f.Lines, "\n"), line) || r.Duration > by {
		t.Errorf("got %s after %v s; want %s with %q and the line %q within %v s:\n%s",
			got, r.Duration, want, message, line, by, r.Text())
	}
}

func TestHarmlessTroubleIsNoFailure(t *testing.T) {
	for name, trouble := range map[string]func(*fake){
		"a control plane that exits three times": backingOff("kube-apiserver", "kube-system", "0a1b", "10s", "10s", "20s", "20s"),
		"an addon that needs the internet":       backingOff("agent", "default", "0a-1b", "10s", "20s", "40s", "1m20s"),
		"a container's scope": func(f *fake) {
			for range 9 {
				f.failed("cri-containerd-1.scope")
			}
		},
		"a kubelet that waits for the API": func(f *fake) {
			for range 4 {
				f.wait(140)
				f.failed(kubeletUnit)
				f.started(kubeletUnit)
			}
		},
		"firmware metadata that needs the internet": func(f *fake) {
			for range 3 {
				f.failed("fwupd-refresh.service")
			}
		},
		"time sync": func(f *fake) { f.lab.try(vnet.Attempt{Guest: "m1", Protocol: "dns", Host: "2.fedora.pool.ntp.org"}) },
		"Fedora's count, of which the journal tells late": func(f *fake) {
			f.lab.try(vnet.Attempt{Guest: "m1", Protocol: "dns", Host: "mirrors.fedoraproject.org"})
			f.wait(5)
			f.started(countMeUnit)
			f.failed(countMeUnit)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, twoNodes, Options{}, func(t *testing.T, l *lab) {
				l.boots["m1"] = after(func(f *fake) { trouble(f); f.join() })
				l.answers["m1"] = map[string]reply{"/var/log/pods": {output: "leaderelection lost"}}
				r := l.test()
				wantPass(t, r)
				if len(r.Contacts) != len(l.tried) {
					t.Errorf("contacts: %+v", r.Contacts)
				}
			})
		})
	}
}
