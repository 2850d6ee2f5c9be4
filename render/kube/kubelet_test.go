//go:build real

package kube_test

import (
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

const currentCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// renderAt renders one node as if the time were now.
func renderAt(t *testing.T, dir, name string, now time.Time) *nodetest.Node {
	t.Helper()
	w, err := render.Open(dir, filepath.Join(dir, "out"), now)
	must(t, err)
	defer w.Close()
	selected, err := w.Select("", name)
	must(t, err)
	result, err := w.Render(t.Context(), selected, render.Inputs{})
	must(t, err)
	return nodetest.Parse(t, result.Nodes[0].Config.AppendIgnition(nil))
}

func (m machine) tmpfiles(t *testing.T) {
	t.Helper()
	m.shell(t, `systemd-tmpfiles --create --root="$1" "$1/etc/tmpfiles.d/imgforge-kubelet.conf"`, m.root)
}

func (m machine) kubeletCertificate(t *testing.T) *x509.Certificate {
	t.Helper()
	return certificate(t, m.run(t, "cat", currentCertificate))
}

// getsCertificate runs the kubelet until it has stored a new certificate, and
// returns its output. There is no container runtime, only a socket that never
// answers, so the kubelet soon gives up and is started again, as its unit would.
func (m machine) getsCertificate(t *testing.T, more ...string) string {
	t.Helper()
	short, err := os.MkdirTemp("", "cri") // a socket's path is limited in length
	must(t, err)
	defer os.RemoveAll(short)
	socket, err := net.Listen("unix", filepath.Join(short, "crio.sock"))
	must(t, err)
	defer socket.Close()
	must(t, os.MkdirAll(m.path("/var/run/crio"), 0o755))
	must(t, os.Rename(socket.Addr().String(), m.path("/var/run/crio/crio.sock")))

	target := func() string {
		target, _ := os.Readlink(m.path(currentCertificate)) // "" while there is no link
		return target
	}
	before := target()
	stored := func() bool { return target() != before && target() != "" }
	for range 5 {
		p := m.startUnit(t, "kubelet.service.d/10-kubeadm.conf", more...)
		p.until(t, "a new certificate", func() bool { return stored() || !p.running() })
		p.stop()
		if stored() {
			return p.output()
		}
	}
	t.Fatal("the kubelet stored no new certificate")
	return ""
}

func (m machine) isNode(t *testing.T, name string) {
	t.Helper()
	contains(t, m.run(t, kubectl("kubelet", "auth whoami")...), "system:node:"+name, "system:nodes")
}

// checkNamedKubelet takes a worker whose certificate is due for rotation.
func checkNamedKubelet(t *testing.T, m machine) {
	m.tmpfiles(t)
	m.isNode(t, "w1")
	first := m.kubeletCertificate(t)

	out := m.getsCertificate(t)
	contains(t, out, `--node-ip="192.0.2.21"`, "example.com/rack=a1", "role.node.kubernetes.io/storage=",
		`"MaxPods": 61`, `"cpu": "1"`, `"memory": "321Mi"`, `"ShutdownGracePeriod": "45s"`, `"key": "example.com/storage"`,
		`"ResolverConfig": "/run/systemd/resolve/resolv.conf"`)
	for _, complaint := range []string{"lenient", "unknown field", "has been deprecated"} {
		if strings.Contains(out, complaint) {
			t.Errorf("the kubelet complains (%s):\n%s", complaint, out)
		}
	}
	rotated := m.kubeletCertificate(t)
	if !rotated.NotAfter.After(first.NotAfter) {
		t.Errorf("the rotated certificate ends at %s", rotated.NotAfter)
	}
	m.isNode(t, "w1")

	m.tmpfiles(t)
	if !m.kubeletCertificate(t).Equal(rotated) {
		t.Error("a reboot brings the first certificate back")
	}

	must(t, os.RemoveAll(m.path(filepath.Dir(currentCertificate))))
	m.getsCertificate(t)
	m.isNode(t, "w1")
}

func checkPoolKubelet(t *testing.T, m machine) {
	m.getsCertificate(t, "--hostname-override=pooled")
	m.isNode(t, "pooled")
}
