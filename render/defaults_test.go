package render_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

const (
	masterOnDHCP = "nodes:\n- {name: m1, role: master}\n"
	fixedMaster  = "nodes:\n- {name: m1, role: master, address: 192.0.2.11/24}\n"
	fixedWorker  = "- {name: w1, role: worker, address: 192.0.2.21/24}\n"

	// A project without pki/defaults.yaml depends on these.
	lastingDefaults = " crio 10.244.0.0/16 10.96.0.0/12 cluster.local iptables "
)

// testProject is a project's folder whose cluster.yaml changes.
type testProject struct {
	t   *testing.T
	dir string
}

func (p testProject) write(name, text string) {
	p.t.Helper()
	path := filepath.Join(p.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		p.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		p.t.Fatal(err)
	}
}

func (p testProject) remove(names ...string) {
	p.t.Helper()
	for _, name := range names {
		if err := os.RemoveAll(filepath.Join(p.dir, name)); err != nil {
			p.t.Fatal(err)
		}
	}
}

func (p testProject) render(cluster string) {
	p.t.Helper()
	p.write("cluster.yaml", "version: 1\n"+cluster)
	for name, n := range nodetest.Render(p.t, p.dir) {
		p.write("out/"+name+".ign", string(n.Ignition))
	}
}

// open opens the project with this cluster.yaml, less its first line. The caller closes the workspace.
func (p testProject) open(cluster string) (*render.Workspace, error) {
	p.t.Helper()
	p.write("cluster.yaml", "version: 1\n"+cluster)
	return render.Open(p.dir, filepath.Join(p.dir, "out"), time.Now())
}

// wantDescribed checks a part of what describe says of the project, or of the error from opening it.
func (p testProject) wantDescribed(cluster, want string, describe func(*render.Workspace) string) {
	p.t.Helper()
	w, err := p.open(cluster)
	got := fmt.Sprint(err)
	if err == nil {
		defer w.Close()
		got = describe(w)
	}
	if !strings.Contains(got, want) {
		p.t.Errorf("%s\ngot  %s\nwant %s", cluster, got, want)
	}
}

// want checks a part of the resolved settings and the notices, or of the error.
func (p testProject) want(cluster, want string) {
	p.t.Helper()
	p.wantDescribed(cluster, want, func(w *render.Workspace) string {
		k := w.Project.Kubernetes
		return fmt.Sprintln(k.Version.Value, k.Runtime, profiles.Join(k.PodCIDRs), profiles.Join(k.ServiceCIDRs),
			k.Domain, k.KubeProxy, k.CNI, k.SchedulableMasters, k.RouterID, w.Project.Kept)
	})
}

func TestDefaultsNeverMove(t *testing.T) {
	const (
		written = "kubernetes: {version: 1.33.2, runtime: containerd, " +
			"cni: none, podCIDR: 10.8.0.0/16, serviceCIDR: 10.9.0.0/16, " +
			"domain: a.test, kubeProxy: nftables, schedulableMasters: false}\n"
		vip = "kubernetes: {endpoint: 192.0.2.10, vip: true}\n"
	)
	for name, c := range map[string]struct{ first, then, want string }{
		"nothing changes":  {fixedMaster, fixedMaster, lastingDefaults + "flannel true 0 []"},
		"the first worker": {fixedMaster, fixedMaster + fixedWorker, "flannel true 0 [kept `schedulableMasters: true`"},
		"the last worker":  {fixedMaster + fixedWorker, fixedMaster, "flannel false 0 [kept"},
		"an address":       {masterOnDHCP, fixedMaster, "bridge true 0 [kept `cni: bridge`"},
		"no address":       {fixedMaster, masterOnDHCP, "flannel true 0 [kept `cni: flannel`"},
		"keys are removed": {written + fixedMaster, fixedMaster,
			"1.33.2 containerd 10.8.0.0/16 10.9.0.0/16 a.test nftables none false"},
		"keys are written": {fixedMaster, written + fixedMaster,
			"1.33.2 containerd 10.8.0.0/16 10.9.0.0/16 a.test nftables none false 0 []"},
		"the VIP changes": {vip + fixedMaster, strings.Replace(vip, ".10", ".20", 1) + fixedMaster, "true 10 []"},
		"the ID is removed": {strings.Replace(vip, "}", ", virtualRouterID: 77}", 1) + fixedMaster,
			vip + fixedMaster, "true 77 []"},
		"a second IP family": {written, "kubernetes: {podCIDR: [10.8.0.0/16, 'fd00:8::/56']}",
			"10.8.0.0/16,fd00:8::/56 10.9.0.0/16,fd00:10:96::/112"},
		"IPv6 is removed": {"kubernetes: {podCIDR: 'fd00:8::/56'}", "", " fd00:8::/56 fd00:10:96::/112"},
	} {
		t.Run(name, func(t *testing.T) {
			p := testProject{t, t.TempDir()}
			p.render(c.first)
			p.remove("out")
			p.want(c.then, c.want)
			p.render(c.then)
			p.remove("out", "secrets") // as in a clone
			p.want(c.then, c.want)
		})
	}
}

func TestOnlyARenderSettlesDefaults(t *testing.T) {
	p := testProject{t, t.TempDir()}
	p.want(masterOnDHCP, "bridge true 0 []")
	p.want(fixedMaster+fixedWorker, "flannel false 0 []")
	p.render(masterOnDHCP)
	p.remove("secrets", "pki") // a new cluster, with the old one's out/
	p.want(fixedMaster+fixedWorker, "flannel false 0 []")
}

func TestDefaultsOfTheFirstRelease(t *testing.T) {
	const both = fixedMaster + fixedWorker
	for name, c := range map[string]struct{ first, then, want, wantWithoutOut string }{
		"nothing changes":  {both, both, "flannel false 0 []", lastingDefaults + "flannel false 0 []"},
		"a lone master":    {masterOnDHCP, masterOnDHCP, "bridge true 0 []", lastingDefaults + "bridge true 0 []"},
		"the first worker": {fixedMaster, both, "flannel true 0 [kept", "`schedulableMasters`, from true to false"},
		"the last worker":  {both, fixedMaster, "flannel false 0 [kept", "`schedulableMasters`, from false to true"},
		"an address":       {masterOnDHCP, fixedMaster, "bridge true 0 [kept", "`cni`, from bridge to flannel"},
		"no address":       {fixedMaster, masterOnDHCP, "flannel true 0 [kept", "`cni`, from flannel to bridge"},
		"a fixed master":   {fixedMaster, fixedMaster, "flannel true 0 []", "flannel true 0 []"},
		"it is written": {fixedMaster, both + "kubernetes: {schedulableMasters: false}",
			"flannel false 0 []", "flannel false 0 []"},
	} {
		t.Run(name, func(t *testing.T) {
			p := testProject{t, t.TempDir()}
			p.render(c.first)
			p.remove(profiles.SettledFileName)
			p.write("secrets/version", "1\n")
			p.want(c.then, lastingDefaults+c.want)
			p.remove("out")
			p.want(c.then, strings.TrimSuffix(c.wantWithoutOut, "]")) // the first release's other defaults are kept too
		})
	}
}

func TestSettledFile(t *testing.T) {
	for text, want := range map[string]string{
		// Users have files of version 1.
		"version: 1\r\nkubernetes:\r\n  version: \"1.33.2\"\r\n" +
			"  cni: \"none\"\r\n  podCIDR: \"10.8.0.0/16\"\r\n": "1.33.2 crio 10.8.0.0/16",
		"version: 3\nnew: 1":                    "pki/defaults.yaml:1:10: error: this imgforge reads format version 2, not 3",
		"version: 1\nkubernetes: {cni: calico}": "pki/defaults.yaml:2:19: error: unknown CNI",
		"<<<<<<< HEAD\nversion: 1\n=======\n":   "pki/defaults.yaml:",
		"":                                      "pki/defaults.yaml:",
	} {
		p := testProject{t, t.TempDir()}
		p.write(profiles.SettledFileName, text)
		p.want(fixedMaster, want)
	}
}

func TestASettledFileThatHasLostAValue(t *testing.T) {
	lines := []string{"version: 1.34.3", "podSecurity: privileged", "hardened: false"}
	for i, line := range lines {
		key, _, _ := strings.Cut(line, ":")
		for _, left := range []string{"", key + ":"} {
			p := testProject{t, t.TempDir()}
			p.write(profiles.SettledFileName,
				"version: 2\nkubernetes:\n  "+strings.Join(slices.Replace(slices.Clone(lines), i, i+1, left), "\n  "))
			p.want(fixedMaster, "has lost kubernetes."+key)
			p.want(fixedMaster+"kubernetes: {"+line+"}", "1.34.3 crio")
		}
	}
}

// wantRelease checks the settings whose defaults differ between releases, or a part of the error.
func (p testProject) wantRelease(cluster, want string) {
	p.t.Helper()
	p.wantDescribed(cluster, want, func(w *render.Workspace) string {
		k := w.Project.Kubernetes
		return fmt.Sprint(k.Version.Value, " ", k.File.Images.Etcd.Or(k.EtcdTag), " ", k.PodSecurity, " ", k.Hardened)
	})
}

const (
	todays       = "1.36.6 v3.6.14 baseline true"
	firstRelease = "1.34.3 3.6.5-0 privileged false"
)

// asFirstRelease leaves what the first release would have: keys in its format, and no settled values.
func (p testProject) asFirstRelease() {
	p.render("")
	p.remove(profiles.SettledFileName, "out")
	p.write("secrets/version", "1\n")
}

func TestNewDefaultsReachOnlyNewProjects(t *testing.T) {
	p := testProject{t, t.TempDir()}
	p.wantRelease("", todays)
	p.asFirstRelease()
	p.wantRelease("", firstRelease)
	p.wantRelease("kubernetes: {version: 1.33.4}", "1.33.4 3.5.21-0 privileged false")
	p.render("")
	p.wantRelease("", firstRelease)
	p.remove(profiles.SettledFileName) // out/ tells
	p.wantRelease("", firstRelease)
	p.render("kubernetes: {podSecurity: restricted, hardened: true}")
	p.wantRelease("", "1.34.3 3.6.5-0 restricted true")
	p.remove("secrets", "out", profiles.SettledFileName) // a clone, with the authorities' certificates alone
	p.wantRelease("", firstRelease)
}

func TestEtcdMovesOnlyWithKubernetes(t *testing.T) {
	p := testProject{t, t.TempDir()}
	p.asFirstRelease()
	p.render("")
	p.want("", "kept etcd 3.6.5-0")
	p.wantRelease("kubernetes: {version: 1.34.12}", "1.34.12 v3.6.14")
	p.render("kubernetes: {images: {etcd: 'registry.example.com/etcd:v3.6.17'}}")
	p.wantRelease("", "1.34.3 registry.example.com/etcd:v3.6.17")
}

func TestANewProjectIsNeverTakenForTheFirstReleases(t *testing.T) {
	t.Run("authorities before a render", func(t *testing.T) {
		p := testProject{t, t.TempDir()}
		w, err := render.Open(p.dir, filepath.Join(p.dir, "out"), time.Now())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := w.BuildSpec(t.Context(), nil, render.Inputs{}); err != nil {
			t.Fatal(err)
		}
		w.Close()
		p.wantRelease("", todays)
		p.want(fixedMaster+fixedWorker, "flannel false 0 []") // what follows the nodes is not settled yet
	})
	t.Run("the settled values are lost", func(t *testing.T) {
		p := testProject{t, t.TempDir()}
		p.render("")
		p.remove("pki")
		p.wantRelease("", todays)
		p.remove("out")
		p.wantRelease("kubernetes: {version: 1.36.6}", "restore it from git, or write the cluster's hardened, podSecurity under")
		p.wantRelease("kubernetes: {version: 1.36.6, podSecurity: baseline, hardened: true}", todays)
	})
}

func TestALockOfTheFirstReleaseStaysCurrent(t *testing.T) {
	lock, err := os.ReadFile("../testdata/formats/1/project/imgforge.lock")
	if err != nil {
		t.Fatal(err)
	}
	p := testProject{t, t.TempDir()}
	p.write("imgforge.lock", string(lock))
	p.wantRelease("", "1.34.3 3.6.5-0 baseline true") // no cluster runs yet
	p.wantRelease("kubernetes: {version: 1.36.6}", todays)
}
