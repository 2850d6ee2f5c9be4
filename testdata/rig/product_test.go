//go:build rig

package rig_test

import (
	"testing"

	"github.com/imgforge/imgforge/internal/imagebuild"
	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/locker"
	"github.com/imgforge/imgforge/internal/store"
	"github.com/imgforge/imgforge/internal/upstreamtest"
	"github.com/imgforge/imgforge/testdata/rig"
)

// built is a role that the product locked against the served rig, and built.
type built struct {
	spec      imagespec.Spec
	role      imagespec.Role
	out, path string
}

func build(t *testing.T, r *rig.Rig, payload imagespec.Payload) built {
	t.Helper()
	u := r.Serve(t)
	defer u.Close()
	role := u.Role("node", payload, "kubernetes", "node-tools", "containerd", "keepalived")
	b := built{spec: u.Spec(t.TempDir(), role), role: role, out: t.TempDir()}
	b.spec.Runtime = imagespec.Containerd
	client := u.Client()
	defer client.Close()
	lock, _, err := locker.Lock(t.Context(), b.spec, client, locker.Options{})
	must(t, err)
	output, err := imagebuild.Open(t.Context(), b.out)
	must(t, err)
	defer output.Close()
	result, err := output.Build(t.Context(), imagebuild.Request{Spec: b.spec, Role: role, Lock: lock, Store: store.New(client, b.spec, lock)})
	must(t, err)
	b.path = result.Path
	return b
}

// usePrograms has a guest run each program of the built role, and a preloaded image.
const usePrograms = `
fact release sh -c '. /etc/os-release && echo "$OSTREE_VERSION"'
fact kubelet kubelet --version
fact kubeadm kubeadm version -o short
fact kubectl kubectl version --client
fact crictl crictl --runtime-endpoint unix:///run/containerd/containerd.sock --timeout 1m version
fact cni /usr/libexec/cni/bridge
fact ethtool ethtool --driver "$(basename /sys/class/net/en*)"
fact ipset sh -c 'ipset create rig hash:ip && ipset list -name'
fact conntrack conntrack --count
fact socat socat -u 'EXEC:echo relayed' STDOUT
fact keepalived keepalived --version
systemctl start imgforge-images.service
fact container ctr -n k8s.io run --rm --net-host --privileged registry.k8s.io/kube-proxy:v` + rig.KubernetesVersion + ` rig \
  iptables -v -t nat -A OUTPUT -m comment --comment rig -j ACCEPT
`

var programsWork = facts{
	"release": "^" + upstreamtest.FirstRelease + "$",
	"kubelet": "^Kubernetes v" + rig.KubernetesVersion, "kubeadm": "^v" + rig.KubernetesVersion, "kubectl": "v" + rig.KubernetesVersion,
	"crictl": "RuntimeName: +containerd", "cni": "^CNI bridge plugin", "ethtool": "^driver: virtio_net", "ipset": "^rig$",
	"conntrack": `^\d+$`, "socat": "^relayed$", "keepalived": `^Keepalived v\d`, "container": `ACCEPT .*/\* rig \*/`,
}
