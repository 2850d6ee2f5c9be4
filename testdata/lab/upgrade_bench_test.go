//go:build lab

package lab_test

import (
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/testdata/lab"
)

// kubeadmUpgrade follows Kubernetes' guide. The new programs and images are on each node beforehand, and a mount over the
// kubelet stands in for installing its package.
func (c *cluster) kubeadmUpgrade() {
	const kubeadm, flags = "/var/next/kubeadm upgrade ", " --ignore-preflight-errors=all"
	m1 := c.nodes["m1"]
	m1.Must(kubeadm + "apply --yes v" + currentKubernetes + flags)
	c.each(benchNodes[1:], func(n *lab.Node) { n.Must(kubeadm + "node" + flags) })
	c.each(benchNodes, func(n *lab.Node) {
		m1.Await("kubectl drain --ignore-daemonsets " + n.Name)
		n.Must("mount --bind /var/next/kubelet /usr/bin/kubelet; systemctl restart kubelet")
		m1.Await(kubelets + " | grep " + n.Name + "=v" + currentKubernetes)
		c.awaitReady(n.Name)
		m1.Await("kubectl uncordon " + n.Name)
	})
	m1.Await("kubectl rollout status --namespace=kube-system --timeout=1m daemonset/kube-proxy deployment/coredns")
}

// previousProject has built the previous Kubernetes with the first release, whose images are those that kubeadm names.
func previousProject(b *testing.B, site string) *cluster {
	c := &cluster{project: projectOfFirstRelease(b, benchNodes...), nodes: machines{}}
	c.write(siteBu, site)
	c.setKubernetes(currentKubernetes, previousKubernetes)
	must(b, runFirstRelease(c.dir, "lock"))
	must(b, runFirstRelease(c.dir, "build"))
	return c
}

// timeUpgrade waits for a cluster that has just been formed, and times its upgrade.
func timeUpgrade(b *testing.B, c *cluster, upgrade func()) {
	c.awaitReady(benchNodes...)
	c.awaitVoters(threeMasters...)
	c.awaitServing(threeMasters...)
	began := time.Now()
	upgrade()
	b.ReportMetric(time.Since(began).Seconds(), "s")
	b.ReportMetric(0, "ns/op")
	contains(b, c.nodes["m1"].Must(kubelets+";"+podImages), "kube-proxy:v"+currentKubernetes, "!v"+previousKubernetes)
}

// BenchmarkUpgrade times one upgrade each, whatever -benchtime says, as a cluster cannot be upgraded twice.
func BenchmarkUpgrade(b *testing.B) {
	b.Run("imgforge", func(b *testing.B) {
		c := &cluster{project: newProject(b, benchNodes...), nodes: machines{}}
		c.setKubernetes(currentKubernetes, previousKubernetes)
		for _, command := range []string{"lock", "build", "render"} {
			c.imgforge(0, command)
		}
		c.installBuilt(benchNodes...)
		c.setKubernetes(previousKubernetes, currentKubernetes)
		c.buildFor(c.nodes["m1"], c.nodes["m2"], c.nodes["m3"])
		c.buildFor(c.nodes["w1"])
		c.powerOn(benchNodes...)
		timeUpgrade(b, c, func() { c.imgforge(0, "upgrade --yes --settle=20s") }) // which is the default
	})
	b.Run("kubeadm", func(b *testing.B) {
		c := previousProject(b, withKubeadm)
		must(b, runFirstRelease(c.dir, "render"))
		c.installBuilt(benchNodes...)
		next := c.site.image(b, "master", true)
		c.powerOn(benchNodes...)
		c.bootstrap(strings.Replace(kubeadmInit, currentKubernetes, previousKubernetes, 1))
		c.each(benchNodes, func(n *lab.Node) {
			n.CopyFrom(next, "/var/next", "/usr/bin/kubeadm", "/usr/bin/kubelet", "/usr/share/imgforge/images")
			n.Must("/usr/libexec/imgforge/load-images containerd /var/next/images /var/next/state")
		})
		timeUpgrade(b, c, c.kubeadmUpgrade)
	})
}
