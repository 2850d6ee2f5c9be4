//go:build lab

package lab_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/imgforge/imgforge/testdata/lab"
	"github.com/imgforge/imgforge/testdata/rig"
)

// withKubeadm leaves a node its image, its network and the VIP, and no Kubernetes that runs by itself.
const withKubeadm = butaneHead + `systemd:
  units:
    - {name: imgforge-apply.service, enabled: false}
    - name: kubelet.service
      enabled: false
      dropins: [{name: 20-imgforge-etcd.conf, contents: "# kubeadm decides who etcd's members are\n"}]
`

// undoRender waits for the images, and removes what was rendered. Masters keep the authorities, which spares kubeadm making and
// copying them.
const undoRender = `systemctl start imgforge-images.service imgforge-cni-plugins.service network-online.target
	find /etc/kubernetes/{manifests,pki} /var/lib/kubelet -mindepth 1 ! -type d \
		! -name '*ca.crt' ! -name '*ca.key' ! -name 'sa.*' -delete
	find /etc/kubernetes -maxdepth 1 -name '*.conf' -delete
`

// kubeadmInit has the folders that a read-only /usr calls for, and keys as quick as imgforge's. All else is kubeadm's default.
const kubeadmInit = `cat >/run/init.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: ` + rig.KubernetesVersion + `
controlPlaneEndpoint: ` + vip + `
encryptionAlgorithm: ECDSA-P256
networking: {podSubnet: 10.244.0.0/16}
controllerManager: {extraArgs: [{name: flex-volume-plugin-dir, value: /var/lib/kubelet/volumeplugins}]}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
volumePluginDir: /var/lib/kubelet/volumeplugins
cgroupsPerQOS: false
enforceNodeAllocatable: []
---
# A lab node cannot size the kernel's table of connections.
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
END
	kubeadm init --config=/run/init.yaml --ignore-preflight-errors=all >&2
	kubeadm token create --print-join-command`

var benchNodes = []string{"m1", "m2", "m3", "w1"}

// bootstrap runs kubeadm as a script would: the worker joins beside the masters, which join one after the other.
func (c *cluster) bootstrap(init string) {
	c.each(benchNodes, func(n *lab.Node) { n.Await("systemctl is-active basic.target") })
	join := c.nodes["m1"].Must(undoRender+init) + " --ignore-preflight-errors=all"
	worker := make(chan error)
	go func() {
		_, err := c.nodes["w1"].Run(undoRender + join)
		worker <- err
	}()
	c.each([]string{"m2", "m3"}, func(n *lab.Node) { n.Must(undoRender + join + " --control-plane") })
	must(c.t, <-worker)
}

// timeBoot returns the seconds from power-on until the VIP says that every node is Ready, and all masters vote.
func timeBoot(c *cluster, bootstrap func()) float64 {
	defer c.wipe(benchNodes...)
	began := time.Now()
	c.powerOn(benchNodes...)
	bootstrap()
	c.awaitReady(benchNodes...)
	c.awaitVoters(threeMasters...)
	return time.Since(began).Seconds()
}

// BenchmarkThreeMastersAndAWorker boots in pairs, as a machine's speed drifts.
func BenchmarkThreeMastersAndAWorker(b *testing.B) {
	p := newProject(b, benchNodes...)
	rendered := p.copy(b).cluster(benchNodes...)
	p.write(siteBu, withKubeadm)
	kubeadm := p.cluster(benchNodes...)
	var ours, theirs, ratios []float64
	for b.Loop() {
		a, k := timeBoot(rendered, func() {}), timeBoot(kubeadm, func() { kubeadm.bootstrap(kubeadmInit) })
		fmt.Printf("rendered %.1f  kubeadm %.1f\n", a, k)
		ours, theirs, ratios = append(ours, a), append(theirs, k), append(ratios, a/k)
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range map[string][]float64{"s-rendered": ours, "s-kubeadm": theirs, "ratio": ratios} {
		b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
	}
}

// BenchmarkRenewCertificates renews every certificate, and applies them with the default checks of health.
func BenchmarkRenewCertificates(b *testing.B) {
	c := newCluster(b, benchNodes...)
	c.powerOn(benchNodes...)
	c.awaitReady(benchNodes...)
	c.awaitVoters(threeMasters...)
	c.awaitServing(threeMasters...)
	client := c.strictClient()
	for b.Loop() {
		c.imgforge(0, "certs renew")
		contains(b, c.timedApply("--all --settle=20s"), "m1: applied", "m2: applied", "m3: applied", "w1: applied")
	}
	client.verify()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s")
}
