//go:build real

package apply

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
	"github.com/imgforge/imgforge/render/nodetest"
)

const (
	day      = 24 * time.Hour
	year     = 365 * day
	serving  = "/etc/kubernetes/pki/apiserver.crt"
	renewing = "version: 1\nnodes: [{name: m1, role: master, address: 192.0.2.11/24}]\n" +
		"pki: {kubeletServingCertificates: true}\nnetwork: {gateway: 192.0.2.1, dns: [192.0.2.1]}\n"
)

// agedMaster is a project that was rendered some time ago, and a folder with its master's files.
type agedMaster struct {
	t         *testing.T
	dir, root string
	installed nodestate.State
}

func (m agedMaster) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func newAgedMaster(t *testing.T, age time.Duration, project string) agedMaster {
	m := agedMaster{t: t, dir: nodetest.Project(t, map[string]string{"cluster.yaml": project}), root: t.TempDir()}
	m.inProject(age, func(w *render.Workspace) {
		result, err := w.Render(t.Context(), w.Project.Masters, render.Inputs{})
		m.must(err)
		m.installed = nodestate.Of(result.Nodes[0].Config)
	})
	for path, item := range m.installed {
		if item.Kind == nodestate.File {
			m.write(path, item.Text, os.FileMode(item.Mode))
		}
	}
	// These stand for a running node's, and crictl notes what it is asked.
	m.write("/bin/systemctl", "#!/bin/sh\n", 0o755)
	m.write("/bin/crictl", "#!/bin/sh\necho \"$*\" >>"+m.root+"/crictl.log\necho id\n", 0o755)
	m.write("/crictl.log", "", 0o644)
	m.write("/run/imgforge-transaction.lock", "", 0o644)
	return m
}

func (m agedMaster) inProject(ago time.Duration, work func(*render.Workspace)) {
	w, err := render.Open(m.dir, m.dir+"/out", time.Now().Add(-ago))
	m.must(err)
	defer w.Close()
	work(w)
}

func (m agedMaster) write(path, text string, mode os.FileMode) {
	m.must(os.MkdirAll(filepath.Dir(m.root+path), 0o755))
	m.must(os.WriteFile(m.root+path, []byte(text), mode))
	m.must(os.Chmod(m.root+path, mode))
}

func (m agedMaster) read(path string) string {
	data, err := os.ReadFile(m.root + path)
	m.must(err)
	return string(data)
}

// renew runs the command of the master's unit, on the folder.
func (m agedMaster) renew() (output string, ok bool) {
	m.write("/renew.sh", strings.NewReplacer("=/etc/", "="+m.root+"/etc/", "=/run/", "="+m.root+"/run/").
		Replace(m.read(kube.RenewalScript)), 0o644)
	_, arguments, _ := strings.Cut(m.read(nodestate.UnitDir+"imgforge-renew.service"), kube.RenewalScript)
	cmd := exec.Command("bash", append([]string{m.root + "/renew.sh"}, strings.Fields(arguments)[:2]...)...)
	cmd.Env = append(os.Environ(), "PATH="+m.root+"/bin:"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

func (m agedMaster) wantRenewed(count int) string {
	m.t.Helper()
	out, ok := m.renew()
	if !ok || strings.Count(out, "renewed ") != count {
		m.t.Fatalf("want %d renewals; success is %t:\n%s", count, ok, out)
	}
	return out
}

// wantPlan compares the folder with the project as it is now, and checks the base names of what changes and what has drifted.
func (m agedMaster) wantPlan(changes, drift string) (p *Plan) {
	m.t.Helper()
	node := having(lists.Map(nodestate.Keys(m.installed), func(key string) nodestate.Item { return m.installed[key] })...)
	for path, item := range m.installed {
		switch item.Kind {
		case nodestate.File:
			info, err := os.Stat(m.root + path)
			m.must(err)
			node.files[path].header.Mode = int64(info.Mode().Perm())
			node.files[path] = nodeFile{node.files[path].header, m.read(path)}
		case nodestate.Unit:
			node.facts[item.Text] = append(node.facts[item.Text], item.Name)
		}
	}
	m.inProject(0, func(w *render.Workspace) {
		targets, err := cluster.Targets(m.t.Context(), w, w.Project.Masters, false)
		m.must(err)
		p = new(Client).newPlan(targets[0], node)
	})
	var got [2][]string
	for _, c := range p.Changes {
		if strings.HasPrefix(c.Name, "/etc/kubernetes/") && c.Item().Kind == nodestate.File {
			got[0] = append(got[0], filepath.Base(c.Name))
		}
	}
	for _, d := range p.Drift {
		if d.Kind == string(nodestate.File) {
			got[1] = append(got[1], filepath.Base(d.Name))
		}
	}
	if want := fmt.Sprint([2][]string{strings.Fields(changes), strings.Fields(drift)}); fmt.Sprint(got) != want {
		m.t.Errorf("the changes and the drift are %v, want %v", got, want)
	}
	return p
}

func (m agedMaster) edit(old, new string) {
	m.must(os.WriteFile(m.dir+"/cluster.yaml", []byte(strings.Replace(renewing, old, new, 1)), 0o644))
}

func TestRealMasterRenewsAtHalfLife(t *testing.T) {
	newAgedMaster(t, 182*day, renewing).wantRenewed(0)
	for name, test := range map[string]struct {
		age       time.Duration
		algorithm string
	}{"due": {183 * day, "ECDSA-P384"}, "expired while it was off": {400 * day, "RSA-2048"}} {
		t.Run(name, func(t *testing.T) {
			m := newAgedMaster(t, test.age, strings.Replace(renewing, "pki: {", "pki: {algorithm: "+test.algorithm+", ", 1))
			m.wantRenewed(13)
			m.wantRenewed(0)
			if log := m.read("/crictl.log"); strings.Count(log, " stop ") != 2 ||
				!strings.Contains(log, "^kube-scheduler$") || !strings.Contains(log, "^kube-controller-manager$") {
				t.Errorf("crictl was asked:\n%s", log)
			}
			for path, item := range m.installed {
				if !kube.Renewable(path) {
					continue
				}
				before, _ := leafIn(item.Text)
				after, _ := leafIn(m.read(path))
				if claimsOf(after.Certificate) != claimsOf(before.Certificate) || !after.NotBefore.Equal(before.NotBefore) ||
					(time.Until(after.NotAfter)-year).Abs() > time.Hour || after.SerialNumber.Cmp(before.SerialNumber) == 0 ||
					strings.Replace(m.read(path), after.text, before.text, 1) != item.Text {
					t.Errorf("%s has changed in more than its end, which is %s", path, after.NotAfter)
				}
			}
			// Go's TLS, which Kubernetes uses, takes the pair and the chain.
			pair, err := tls.LoadX509KeyPair(m.root+serving, m.root+"/etc/kubernetes/pki/apiserver.key")
			m.must(err)
			config, err := kube.ClientTLS(m.read("/etc/kubernetes/admin.conf"))
			m.must(err)
			_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: config.RootCAs, DNSName: "10.96.0.1"})
			m.must(err)
			// In the second case the store has had to extend its own.
			p := m.wantPlan("", "")
			for path := range m.installed {
				if kube.Renewable(path) && !p.after[path].Same(m.installed[path]) {
					t.Errorf("the record of %s would change", path)
				}
			}
		})
	}
}

func TestRealApplyReplacesARenewedCertificateThatShouldChange(t *testing.T) {
	m := newAgedMaster(t, 200*day, renewing)
	m.wantRenewed(13)
	m.edit("pki:", "kubernetes: {apiServer: {certSANs: [api.example.com]}}\npki:")
	m.wantPlan("apiserver.crt apiserver.key", "")

	// certs renew makes new keys, which replace the renewed certificates.
	m = newAgedMaster(t, 200*day, renewing)
	m.wantRenewed(13)
	m.inProject(0, func(w *render.Workspace) {
		_, err := w.Renew(t.Context(), render.Renewal{})
		m.must(err)
	})
	var all []string
	for _, path := range nodestate.Keys(m.installed) {
		if key := strings.TrimSuffix(path, ".key") + ".crt"; kube.Renewable(path) || kube.Renewable(key) {
			all = append(all, filepath.Base(path))
		}
	}
	m.wantPlan(strings.Join(all, " "), "")

	// A master that has not renewed gets the store's, with the same keys.
	m = newAgedMaster(t, 360*day, renewing)
	m.wantPlan(strings.Join(slices.DeleteFunc(all, func(name string) bool { return strings.HasSuffix(name, ".key") }), " "), "")
}

func TestRealOtherChangesToARenewedFileAreDrift(t *testing.T) {
	const scheduler, admin = "/etc/kubernetes/scheduler.conf", "/etc/kubernetes/admin.conf"
	m := newAgedMaster(t, 200*day, renewing)
	m.wantRenewed(13)
	renewed, _ := leafIn(m.read(scheduler))
	m.write(scheduler, strings.Replace(m.read(scheduler), ":6443", ":1", 1), 0o600)
	m.write(admin, m.read(admin), 0o644)
	m.write(serving, newAgedMaster(t, 0, renewing).read(serving), 0o644)
	p := m.wantPlan("admin.conf apiserver.crt scheduler.conf", "admin.conf apiserver.crt scheduler.conf")
	if !strings.Contains(p.after[scheduler].Text, renewed.text) {
		t.Error("the repair of a kubeconfig takes its renewal back")
	}
}

func TestRealRenewalLeavesAloneWhatItMust(t *testing.T) {
	m := newAgedMaster(t, 200*day, renewing)
	lock, err := os.Open(m.root + "/run/imgforge-transaction.lock")
	m.must(err)
	m.must(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	m.wantRenewed(0) // apply is at work
	m.must(lock.Close())

	// Another authority's certificate stays, a damaged key stops only its own, and of a bundle the first signs.
	other := newAgedMaster(t, 200*day, renewing)
	const authority, peer = "/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/pki/etcd/peer"
	m.write(serving, other.read(serving), 0o644)
	m.write(authority, m.read(authority)+other.read(authority), 0o644)
	m.write(peer+".key", other.read(peer+".key"), 0o600)
	out, ok := m.renew()
	if ok || strings.Count(out, "renewed ") != 11 || !strings.Contains(out, "failed to renew "+m.root+peer) ||
		m.read(serving) != other.read(serving) || m.read(peer+".crt") != m.installed[peer+".crt"].Text {
		t.Errorf("success is %t:\n%s", ok, out)
	}

	// No certificate outlasts its authority.
	m = newAgedMaster(t, 200*day, renewing)
	ca, err := tls.LoadX509KeyPair(m.root+authority, m.root+"/etc/kubernetes/pki/ca.key")
	m.must(err)
	ca.Leaf.NotAfter = time.Now().Add(170 * day)
	shortened, err := x509.CreateCertificate(rand.Reader, ca.Leaf, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey)
	m.must(err)
	m.write(authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: shortened})), 0o644)
	m.wantRenewed(13)
	if own, _ := leafIn(m.read(serving)); time.Until(own.NotAfter) > 170*day {
		t.Errorf("it lasts until %s", own.NotAfter)
	}
	if out := m.wantRenewed(0); !strings.Contains(out, "certs renew --authorities") {
		t.Errorf("it says:\n%s", out)
	}
}

func TestRealRestartOutlastsAFailure(t *testing.T) {
	m := newAgedMaster(t, 200*day, renewing)
	working := m.read("/bin/crictl")
	m.write("/bin/crictl", "#!/bin/sh\nexit 1\n", 0o755)
	if out, ok := m.renew(); ok {
		t.Errorf("it succeeds:\n%s", out)
	}
	m.write("/bin/crictl", working, 0o755)
	if out := m.wantRenewed(0); strings.Count(out, "restarted ") != 2 {
		t.Errorf("it says:\n%s", out)
	}
}
