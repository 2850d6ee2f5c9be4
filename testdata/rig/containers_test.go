//go:build rig

package rig_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/imgforge/imgforge/testdata/rig"
)

// Each image is unpacked and run on the host, with no network, to prove that it lacks no library.
func TestRigContainersRun(t *testing.T) {
	images, err := open(t).Containers()
	must(t, err)
	const version = "v" + rig.KubernetesVersion
	for _, test := range []struct{ image, command, want string }{
		{"kube-apiserver:" + version, "kube-apiserver --version", version},
		{"kube-controller-manager:" + version, "kube-controller-manager --version", version},
		{"kube-scheduler:" + version, "kube-scheduler --version", version},
		{"kube-proxy:" + version, "kube-proxy --version", version},
		{"kube-proxy:" + version, "iptables -m statistic --help", "--probability"},
		{"kube-proxy:" + version, "nft --version", "nftables v"},
		{"etcd:3.6.5-0", "etcd --version", "etcd Version: 3.6."},
		{"coredns/coredns:v1.12.1", "/coredns -version", "CoreDNS-1.12.1"},
		{"coredns/coredns:v1.12.1", "/coredns -plugins", "kubernetes"},
		{"rig/toolbox:1", "curl --version", "libcurl"},
	} {
		image := images["registry.k8s.io/"+test.image]
		if image == nil {
			t.Fatalf("the rig has no %s", test.image)
		}
		root := t.TempDir()
		archive, err := os.Create(filepath.Join(root, "image.tar"))
		must(t, err)
		_, err = io.Copy(archive, mutate.Extract(image))
		must(t, err)
		must(t, archive.Close())
		run(t, "tar", "-xf", archive.Name(), "-C", root)
		args := append([]string{"--net", "--root", root, "--wd", "/"}, strings.Fields(test.command)...)
		if output := run(t, "unshare", args...); !strings.Contains(output, test.want) {
			t.Errorf("%s in %s printed %q, want %q", test.command, test.image, output, test.want)
		}
	}
}
