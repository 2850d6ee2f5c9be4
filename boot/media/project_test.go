package media

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cavaliergopher/cpio"

	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/upstreamtest"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

func run(t testing.TB, program string, args ...string) string {
	t.Helper()
	path, err := FindTool(program)
	must(t, err)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, output, &stderr)
	}
	return string(output)
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func fails(t testing.TB, err error, parts ...string) {
	t.Helper()
	contains(t, fmt.Sprint(err), parts...)
}

func wantMode(t testing.TB, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode().Perm() != want {
		t.Errorf("%s has mode %o, want %o", path, info.Mode().Perm(), want)
	}
}

func sum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// extract returns the files of an uncompressed initrd.
func extract(t testing.TB, initrd io.Reader) map[string]string {
	t.Helper()
	files, folders := map[string]string{}, map[string]bool{".": true}
	for r := cpio.NewReader(initrd); ; {
		h, err := r.Next()
		if err == io.EOF {
			return files
		}
		must(t, err)
		if !folders[filepath.Dir(h.Name)] {
			t.Errorf("the kernel would drop %s, as its folder does not come first", h.Name)
		}
		data, err := io.ReadAll(r)
		must(t, err)
		folders[h.Name] = h.Mode.IsDir()
		if !h.Mode.IsDir() {
			files[h.Name] = string(data)
		}
	}
}

// rendered returns the last node of a project that needs no lock.
func rendered(t testing.TB, node string, files map[string]string) render.Rendered {
	t.Helper()
	all := map[string]string{
		"cluster.yaml": "version: 1\nnodes:\n" +
			"- {name: m1, role: master, address: 198.51.100.11/24}\n- {name: n1, role: plain, " + node + "}\n",
		"profiles/plain.yaml": "version: 1\nkernelArguments: [from.role]\n",
	}
	for name, text := range files {
		all[name] = text
	}
	dir := nodetest.Project(t, all)
	w, err := render.Open(dir, dir+"/out", time.Now())
	must(t, err)
	defer w.Close()
	result, err := w.Render(t.Context(), []*profiles.Node{w.Project.Nodes[1]}, render.Inputs{})
	must(t, err)
	return result.Nodes[0]
}

const nodes = `nodes:
- {name: m1, role: master, mac: "52:54:00:00:00:01", address: 192.0.2.11/24, disks: {var: {serial: "A 1"}}}
- {name: w1, role: worker, mac: "52:54:00:00:01:01", address: 192.0.2.21/24}
- {name: w2, role: worker, mac: "52:54:00:00:01:02"}
`

// site is a project with an upstream on loopback.
type site struct {
	*Builder
	t        *testing.T
	dir      string
	upstream *upstreamtest.Upstream
}

// newSite serves the files in artifacts, by the lock's names, in place of the release's.
func newSite(t *testing.T, cluster string, artifacts map[string]string) *site {
	s := &site{t: t, dir: filepath.Join(t.TempDir(), "a b,c?d"),
		upstream: upstreamtest.New(t, upstreamtest.Options{Artifacts: artifacts})}
	t.Cleanup(s.upstream.Close)
	s.configure(cluster)
	s.upstream.WriteKey(s.dir)
	s.Builder = &Builder{OutDir: s.dir + "/out", Client: s.upstream.Client()}
	s.Open = func() (*render.Workspace, error) { return render.Open(s.dir, s.OutDir, time.Now()) }
	return s
}

func (s *site) configure(cluster string) {
	write(s.t, s.dir+"/cluster.yaml", "version: 1\nkubernetes: {version: "+s.upstream.KubernetesVersion+"}\n"+
		"network: {gateway: 192.0.2.1, dns: [192.0.2.1]}\n"+cluster+s.upstream.ClusterYAML())
}

// build checks each medium against its checksums and its record.
func (s *site) build(r Request) []Result {
	s.t.Helper()
	report, err := s.Build(s.t.Context(), r)
	must(s.t, err)
	for _, m := range report.Media {
		record, err := imagerecord.ReadMedium(m.Path)
		must(s.t, err)
		if record.Digest != m.Digest || record.Node != m.Node || !record.Expires.Equal(m.Expires) {
			s.t.Errorf("the record %+v is not that of %+v", record, m)
		}
		for _, f := range record.Files {
			contains(s.t, read(s.t, m.Path+".sha256"),
				sum(read(s.t, filepath.Join(filepath.Dir(m.Path), f.Path)))+"  "+f.Path+"\n")
		}
	}
	return report.Media
}

func (s *site) refuse(r Request, parts ...string) {
	s.t.Helper()
	_, err := s.Build(s.t.Context(), r)
	fails(s.t, err, parts...)
}

// assets returns a role's, by kind.
func (s *site) assets(role string, install bool) map[Kind]Asset {
	s.t.Helper()
	w, err := s.Open()
	must(s.t, err)
	defer w.Close()
	spec, err := w.BuildSpec(s.t.Context(), nil, render.Inputs{})
	must(s.t, err)
	found := map[Kind]Asset{}
	for _, r := range spec.Roles {
		if r.Name == role {
			assets, err := Assets(s.OutDir, s.Client.Cache, spec, r, install)
			must(s.t, err)
			for _, a := range assets {
				found[a.Kind] = a
			}
		}
	}
	return found
}
