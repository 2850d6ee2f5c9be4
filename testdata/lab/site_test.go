//go:build lab

package lab_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/imgforge/imgforge/cmd/imgforge/cli"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/render/nodetest"
	"github.com/imgforge/imgforge/testdata/lab"
	"github.com/imgforge/imgforge/testdata/rig"
)

// firstRelease is the program of commit a97c86a, which scripts/tools.d/lab.sh builds.
const firstRelease = "imgforge-a97c86a"

// site is what all the projects of a run share. With one set of authorities their images are the same, so each is built once.
type site struct {
	dir      string
	rig      *rig.Rig
	key      nodetest.SSHKey
	upstream string // the last sections of cluster.yaml
	images   map[string]*lab.Image
}

var shared func() (*site, error)

func TestMain(m *testing.M) {
	if os.Args[0] == asProgram {
		os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
	}
	os.Exit(lab.Main(func() (code int) {
		kernel := kernelSettings()
		err := rig.WithT(func(t rpmtest.T) {
			shared = sync.OnceValues(func() (*site, error) { return newSite(t) })
			code = m.Run()
		})
		if err = errors.Join(err, changedSince(kernel)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return code
	}))
}

// seed is the folder that every project starts as. The first release makes its authorities, so that both programs can use them.
func (s *site) seed() string { return filepath.Join(s.dir, "seed") }

func newSite(t rpmtest.T) (s *site, err error) {
	s = &site{dir: t.TempDir(), images: map[string]*lab.Image{}}
	os.Setenv("IMGFORGE_CACHE", filepath.Join(s.dir, "cache"))
	if s.rig, err = rig.Open(); err != nil {
		return nil, err
	}
	if s.key, err = nodetest.NewSSHKey(s.dir); err != nil {
		return nil, err
	}
	if s.upstream, _, err = s.rig.ServeFor(t, s.seed()); err != nil {
		return nil, err
	}
	err = errors.Join(os.Mkdir(s.seed()+"/profiles", 0o755), os.Mkdir(s.seed()+"/layers", 0o755))
	for name, text := range map[string]string{
		"cluster.yaml":         s.clusterYAML("m1", "w1"),
		"profiles/worker.yaml": "version: 1\nlayers: [toolbox]\nbutane: [site.bu]\n",
		"profiles/master.yaml": "version: 1\nbutane: [site.bu]\n",
		siteBu:                 butaneHead,
		"layers/toolbox.yaml":  "version: 1\nimages: [" + rig.ToolboxImage + "]\n",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.seed(), name), []byte(text), 0o644))
	}
	return s, errors.Join(err, runFirstRelease(s.seed(), "kubeconfig", "--output", s.dir+"/admin.kubeconfig"),
		runFirstRelease(s.seed(), "lock"))
}

// clusterYAML lists nodes: m1 to m9 are masters, and w1 to w9 workers. Tests add keys to its sections.
func (s *site) clusterYAML(nodes ...string) string {
	// A node's cgroups have no controllers.
	return "version: 1\nsshKeys: [" + s.key.Public + "]\n" +
		"network: {gateway: 192.0.2.1, dns: [192.0.2.1], interface: eth0}\n" +
		"kubelet:\n  cgroupsPerQOS: false\n  enforceNodeAllocatable: []\n" +
		nodesYAML(nodes) +
		s.rig.KubernetesYAML() + "  endpoint: " + vip + "\n  vip: true\n  schedulableMasters: true\n" + s.upstream
}

func nodesYAML(nodes []string) string {
	text := "nodes:\n"
	for _, name := range nodes {
		text += fmt.Sprintf("  - {name: %s, role: %s, address: %s/24}\n", name, roleOf(name), addressOf(name))
	}
	return text
}

const vip = "192.0.2.10"

func roleOf(name string) string { return map[byte]string{'m': "master", 'w': "worker"}[name[0]] }
func addressOf(name string) string {
	return map[byte]string{'m': "192.0.2.1", 'w': "192.0.2.2"}[name[0]] + name[1:]
}

func runFirstRelease(dir string, args ...string) error {
	if out, err := exec.Command(firstRelease, append([]string{"-C", dir}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", firstRelease, args, err, out)
	}
	return nil
}

// image returns what `imgforge build` makes for a role, with today's program or the first release.
func (s *site) image(t testing.TB, role string, released bool) *lab.Image {
	t.Helper()
	name := fmt.Sprint(role, "-", released)
	if s.images[name] != nil {
		return s.images[name]
	}
	dir := t.TempDir()
	defer os.RemoveAll(dir)
	must(t, exec.Command("cp", "-a", s.seed()+"/.", dir).Run())
	if released {
		must(t, runFirstRelease(dir, "build", "--role", role))
	} else if status := cli.Run(t.Context(), []string{"-C", dir, "build", "--role", role}, t.Output(), t.Output()); status != 0 {
		t.Fatalf("build exited with %d", status)
	}
	image, err := lab.Unpack(s.rig, filepath.Join(dir, "out/images", role+".oci"), filepath.Join(s.dir, name))
	must(t, err)
	s.images[name] = image
	return image
}
