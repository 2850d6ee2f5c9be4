//go:build real

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

// cost is what a process used: user and system CPU, and peak memory.
type cost struct{ milliseconds, megabytes float64 }

func measure(b *testing.B, name string, args ...string) cost {
	b.Helper()
	cmd := exec.Command(name, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		b.Fatalf("%v: %v\n%s", cmd.Args, err, &stderr)
	}
	state := cmd.ProcessState
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "linux" {
		peak *= 1024
	}
	return cost{(state.UserTime() + state.SystemTime()).Seconds() * 1000, peak / 1e6}
}

func median(runs int, run func() cost) cost {
	costs := make([]cost, runs)
	for i := range costs {
		costs[i] = run()
	}
	slices.SortFunc(costs, func(a, b cost) int { return int(1000 * (a.milliseconds - b.milliseconds)) })
	return costs[runs/2]
}

// shipped builds the program itself, as the test binary holds much else.
func shipped(b *testing.B) string {
	program := filepath.Join(b.TempDir(), "imgforge")
	mustRun(b, exec.Command("go", "build", "-o", program, "."))
	return program
}

// BenchmarkRenderFleet renders with secrets in place, into an empty folder each time.
func BenchmarkRenderFleet(b *testing.B) {
	imgforge := shipped(b)
	renderFleet := func(count, runs int) (cost, string) {
		dir := nodetest.Project(b, map[string]string{"cluster.yaml": fleet(count)})
		measure(b, imgforge, "-C", dir, "render")
		return median(runs, func() cost { return measure(b, imgforge, "-C", dir, "--out", b.TempDir(), "render") }), dir
	}
	for b.Loop() {
		thousand, dir := renderFleet(1_000, 5)
		butane := median(21, func() cost { return measure(b, "butane", "--strict", filepath.Join(dir, "out/w1.bu")) })
		tenThousand, _ := renderFleet(10_000, 3)
		b.ReportMetric(thousand.milliseconds/1000, "cpu-ms/node")
		b.ReportMetric(butane.milliseconds, "butane-cpu-ms/node")
		b.ReportMetric(butane.milliseconds*1000/thousand.milliseconds, "times-less-than-butane")
		b.ReportMetric(thousand.megabytes, "MB-at-1000")
		b.ReportMetric(tenThousand.megabytes, "MB-at-10000")
		b.ReportMetric(tenThousand.milliseconds/thousand.milliseconds, "10000-over-1000")
	}
}

const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 172.16.0.2}
nodeRegistration: {name: m1, criSocket: "unix:///var/run/crio/crio.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
encryptionAlgorithm: ECDSA-P256
`

// BenchmarkFirstMaster needs root, as kubeadm's --rootfs does.
func BenchmarkFirstMaster(b *testing.B) {
	imgforge := shipped(b)
	for b.Loop() {
		ours := median(9, func() cost {
			return measure(b, imgforge, "-C",
				nodetest.Project(b, map[string]string{"cluster.yaml": fleet(1)}), "render", "--role", "master")
		})
		theirs := median(9, func() (total cost) {
			root := nodetest.Project(b, map[string]string{"kubeadm.yaml": kubeadmConfig})
			for _, phase := range []string{"certs all", "kubeconfig all", "etcd local", "control-plane all"} {
				args := strings.Fields("init phase " + phase + " --config /kubeadm.yaml --rootfs")
				total.milliseconds += measure(b, "kubeadm", append(args, root)...).milliseconds
			}
			if _, err := os.Stat(filepath.Join(root, "etc/kubernetes/manifests/kube-apiserver.yaml")); err != nil {
				b.Fatal(err)
			}
			return total
		})
		b.ReportMetric(ours.milliseconds, "cpu-ms")
		b.ReportMetric(theirs.milliseconds, "kubeadm-cpu-ms")
	}
}

// BenchmarkStart shows what the linked libraries add to every command.
func BenchmarkStart(b *testing.B) {
	imgforge := shipped(b)
	for b.Loop() {
		b.ReportMetric(median(21, func() cost { return measure(b, imgforge, "version") }).milliseconds, "cpu-ms")
		b.ReportMetric(median(21, func() cost { return measure(b, "kubectl", "version", "--client") }).milliseconds,
			"kubectl-cpu-ms")
	}
}
