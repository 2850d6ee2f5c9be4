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
// spares kubeadm one key. It gets the same quiet etcd, and the folders that a
// read-only /usr calls for; all else is its default.
const withKubeadm = `variant: fcos
version: 1.5.0
storage:
  files:
    - {path: /etc/imgforge/later-images, overwrite: true, contents: {inline: ""}} # kubeadm wants every image first
    - path: /etc/kubeadm-init.yaml
      mode: 0644
      contents:
        inline: |
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: InitConfiguration
          localAPIEndpoint: {advertiseAddress: 192.0.2.11}
          nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
          ---
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: ClusterConfiguration
          kubernetesVersion: ` + rig.KubernetesVersion + `
          networking: {podSubnet: 10.244.0.0/16}
          etcd: {local: {extraArgs: [{name: log-level, value: error}]}}
          controllerManager: {extraArgs: [{name: flex-volume-plugin-dir, value: /var/lib/kubelet/volumeplugins}]}
          ---
          apiVersion: kubelet.config.k8s.io/v1beta1
          kind: KubeletConfiguration
          volumePluginDir: /var/lib/kubelet/volumeplugins
systemd:
  units:
    - {name: imgforge-apply.service, enabled: false}
    - name: kubelet.service
      enabled: false
      dropins: [{name: 20-imgforge-etcd.conf, contents: "# kubeadm starts etcd by itself\n"}]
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
        ExecStart=/usr/bin/kubeadm init --config /etc/kubeadm-init.yaml
        [Install]
        WantedBy=multi-user.target
`

// BenchmarkPowerOnToReady boots in pairs, as a machine's speed drifts.
func BenchmarkPowerOnToReady(b *testing.B) {
	rendered := newProject(b, settings{cluster: baked + loneMaster})
	kubeadm := newProject(b,
		settings{cluster: baked + loneMaster + "    butane: [kubeadm.bu]\n", files: map[string]string{"kubeadm.bu": withKubeadm}})
	var ours, theirs, ratios, usable []float64
	for b.Loop() {
		a, k := timeBoot(b, "rendered", rendered), timeBoot(b, "kubeadm", kubeadm)
		ours, theirs = append(ours, a.ready), append(theirs, k.ready)
		ratios, usable = append(ratios, a.ready/k.ready), append(usable, a.usable/k.usable)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "s-rendered")
	b.ReportMetric(median(theirs), "s-kubeadm")
	b.ReportMetric(median(ratios), "ratio")
	b.ReportMetric(median(usable), "ratio-usable")
}

// bootTimes are seconds from power-on until the API reports the node Ready, and
// until the API is ready too and admits the administrator.
type bootTimes struct{ ready, usable float64 }

// timeBoot also prints the boot's profile.
func timeBoot(b *testing.B, name string, p project) bootTimes {
	report := p.test(b, "--until", "ready")
	seconds, ready := report.Seconds("m1", "ready")
	if !report.Passed || !ready {
		b.Fatalf("%s: %+v", name, report.Failure)
	}
	fmt.Printf("%-8s", name)
	for _, event := range report.Nodes[0].Timeline {
		fmt.Printf("  %s %.0f", event.Stage, event.Seconds)
	}
	fmt.Printf("  usable %.0f\n", report.Duration)
	return bootTimes{seconds, report.Duration}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
