package kube_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

// findings returns the errors and warnings over a cluster.yaml.
func findings(t *testing.T, cluster string) (all diag.List) {
	t.Helper()
	dir := nodetest.Project(t, map[string]string{"cluster.yaml": cluster})
	w, err := render.Open(dir, filepath.Join(dir, "out"), time.Now())
	if err == nil {
		defer w.Close()
		return w.Warnings
	}
	if !errors.As(err, &all) {
		t.Fatal(err)
	}
	return all
}

func TestEachMinorGetsItsImagesAndFlags(t *testing.T) {
	for _, c := range []struct{ version, etcd, coreDNS, pause, socket string }{
		{"1.32.3", "v3.5.33", "v1.11.3", "3.10", "unix:///var/run/crio/crio.sock"},
		{"1.33.4", "v3.5.33", "v1.12.0", "3.10", "unix:///var/run/crio/crio.sock"},
		{"1.34.3", "v3.6.14", "v1.12.1", "3.10.1", ""},
		{"1.35.0", "v3.6.14", "v1.13.1", "3.10.1", ""},
		{"1.36.5", "v3.6.14", "v1.14.2", "3.10.2", ""},
		{"1.37.0", "v3.7.1", "v1.14.7", "3.10.2", ""},
		{"1.38.0", "v3.7.1", "v1.14.7", "3.10.2", ""},
		{"1.40.1", "v3.7.1", "v1.14.7", "3.10.2", ""},
	} {
		t.Run(c.version, func(t *testing.T) {
			n := renderNodes(t, "version: 1\nkubernetes: {version: "+c.version+"}")["master"]
			for _, name := range components[1:] {
				podOf(t, n, name).want(t, containerOf(name), facts{"image": "registry.k8s.io/" + name + ":v" + c.version})
			}
			podOf(t, n, "etcd").want(t, containerOf("etcd"), facts{"image": "registry.k8s.io/etcd:" + c.etcd})
			podOf(t, n, "etcd").want(t, containerOf("etcd"), etcdFlags(strings.HasPrefix(c.etcd, "v3.5.")))
			parse(t, n.Text(t, clusterObjects)).want(t, "", facts{
				"Deployment/coredns.spec.template.spec.containers[coredns].image": "registry.k8s.io/coredns/coredns:" +
					c.coreDNS,
				"DaemonSet/kube-proxy.spec.template.spec.containers[kube-proxy].image": "registry.k8s.io/kube-proxy:v" +
					c.version,
			})
			contains(t, n.Text(t, "/etc/crio/crio.conf.d/50-imgforge.conf"), `"registry.k8s.io/pause:`+c.pause+`"`)
			contains(t, n.Text(t, "/etc/imgforge/apply.env"), "CRI_SOCKET="+c.socket+"\n")
		})
	}
}

func etcdFlags(experimental bool) facts {
	old, current := "true", ""
	if !experimental {
		old, current = "", "InitialCorruptCheck=true,CompactHashCheck=true"
	}
	return facts{"command[--experimental-initial-corrupt-check]": old, "command[--feature-gates]": current}
}

func TestEtcdFlagsFollowItsImage(t *testing.T) {
	for settings, experimental := range map[string]bool{
		`{version: 1.34.3, images: {etcd: "registry.example.com/etcd:v3.5.24"}}`:                                     true,
		`{version: 1.32.3, images: {etcd: "registry.example.com/etcd:3.6.5-0"}}`:                                     false,
		`{version: 1.33.4, images: {etcd: "registry.example.com:3000/etcd@sha256:` + strings.Repeat("a", 64) + `"}}`: true,
		`{version: 1.34.3, images: {etcd: "registry.example.com/etcd:ours"}}`:                                        false,
	} {
		podOf(t, renderNodes(t, "version: 1\nkubernetes: "+settings)["master"], "etcd").
			want(t, containerOf("etcd"), etcdFlags(experimental))
	}
}

func TestFindings(t *testing.T) {
	for _, c := range []struct {
		settings string
		want     []string // none means no finding
	}{
		{"kubernetes: {version: 1.38.0}", nil},
		{"kubernetes: {version: 1.34.3, kubeProxy: ipvs}", nil},
		{"kubernetes: {version: 1.35.0, kubeProxy: ipvs}", []string{"cluster.yaml:2:42: warning", "deprecated", "nftables"}},
		{"kubernetes: {podSecurity: Basline}", []string{"cluster.yaml:2:27: error", "baseline"}},
		{"kubelet: {clientCertificateKeyAlgorithm: RSA-2048}", []string{"cluster.yaml:2:11: error", "only from Kubernetes 1.38"}},
		{"kubernetes: {version: 1.31.9}", []string{"cluster.yaml:2:23: error", "1.31 is not supported"}},
		{"kubernetes: {version: 1.39.0}", []string{"cluster.yaml:2:23: warning", "flags of 1.38"}},
		{"kubelet: {maxPod: 1}", []string{"cluster.yaml:2:11: error", "maxPods"}},
		{"kubelet: {novelty: 1}\nkubernetes: {version: 1.39.0}", []string{"cluster.yaml:2:11: warning"}},
		{"kubelet: {maxPods: many}", []string{"cluster.yaml:2:20: error", "a whole number"}},
		{"kubelet: {shutdownGracePeriod: 30}", []string{"cluster.yaml:2:32: error", "a duration"}},
		{"kubelet: {kind: Pod}", []string{"cluster.yaml:2:11: error", "imgforge sets"}},
		{"kubelet: [maxPods]", []string{"cluster.yaml:2:10: error", "mapping"}},
		{"kubelet: {mergeDefaultEvictionSettings: true}\nkubernetes: {version: 1.32.3}",
			[]string{"cluster.yaml:2:11: error", "only from Kubernetes 1.33"}},
		{"kubelet: {featureGates: {NodeSwap: maybe}}", []string{"cluster.yaml:2:36: error", "true or false"}},
		{"kubelet: {kubeReserved: {cpu: [1]}}", []string{"cluster.yaml:2:31: error", "text"}},
	} {
		t.Run(c.settings, func(t *testing.T) {
			var text string
			for _, f := range findings(t, "version: 1\n"+c.settings) {
				text += f.String() + " " + f.Hint + "\n"
			}
			if c.want == nil && text != "" {
				t.Errorf("unexpected findings:\n%s", text)
			}
			contains(t, text, c.want...)
		})
	}
}
