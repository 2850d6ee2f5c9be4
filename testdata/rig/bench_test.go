//go:build rig

package rig_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/imgforge/imgforge/testdata/rig"
)

// withKubeadm throws the rendered control plane away, and has kubeadm make one
// from the same image. The CA stays so that the test can ask the API, which
// spares kubeadm one key.
const withKubeadm = `variant: fcos
version: 1.5.0
systemd:
  units:
    - {name: imgforge-apply.service, enabled: false}
    - {name: kubelet.service, enabled: false}
    - name: kubeadm.service
      enabled: true
      contents: |
        [Unit]
        Wants=network-online.target
        After=network-online.target imgforge-images.service imgforge-cni-plugins.service
        [Service]
        ExecStartPre=/usr/bin/find /etc/kubernetes/manifests /etc/kubernetes/pki /var/lib/kubelet -mindepth 1 ! -type d \
          ! -path /etc/kubernetes/pki/ca.* -delete
        ExecStartPre=/usr/bin/find /etc/kubernetes -maxdepth 1 -name *.conf -delete
        ExecStart=/usr/bin/kubeadm init --kubernetes-version ` + rig.KubernetesVersion + ` --apiserver-advertise-address 192.0.2.11 \
          --pod-network-cidr 10.244.0.0/16 --ignore-preflight-errors SystemVerification
        [Install]
        WantedBy=multi-user.target
`

// BenchmarkPowerOnToReady boots in pairs, as a machine's speed drifts.
func BenchmarkPowerOnToReady(b *testing.B) {
	rendered := newProject(b, settings{cluster: baked + loneMaster})
	kubeadm := newProject(b, settings{cluster: baked + loneMaster + "    butane: [kubeadm.bu]\n", files: map[string]string{"kubeadm.bu": withKubeadm}})
	var ours, theirs, ratios []float64
	for b.Loop() {
		a, k := secondsToReady(b, "rendered", rendered), secondsToReady(b, "kubeadm", kubeadm)
		ours, theirs, ratios = append(ours, a), append(theirs, k), append(ratios, a/k)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "s-rendered")
	b.ReportMetric(median(theirs), "s-kubeadm")
	b.ReportMetric(median(ratios), "ratio")
}

// secondsToReady also prints the boot's profile.
func secondsToReady(b *testing.B, name string, p project) float64 {
	report := p.test(b, "--until", "ready")
	seconds, ready := report.Seconds("m1", "ready")
	if !report.Passed || !ready {
		b.Fatalf("%s: %+v", name, report.Failure)
	}
	fmt.Printf("%-8s", name)
	for _, event := range report.Nodes[0].Timeline {
		fmt.Printf("  %s %.0f", event.Stage, event.Seconds)
	}
	fmt.Println()
	return seconds
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
