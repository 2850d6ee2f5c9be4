//go:build real

package acceptance

import (
	"debug/elf"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/upstreamtest"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/nodetest"
)

// run wants a program to succeed in dir, and returns all that it printed.
func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
	return string(output)
}

// It tests what is committed, for the host's target only.
func TestRealRelease(t *testing.T) {
	const version = "v1.999.0"
	t.Setenv("GOFLAGS", "-buildvcs=true") // a machine may have turned that off, and with it the version
	work, target := t.TempDir(), runtime.GOOS+"/"+runtime.GOARCH
	first, second := filepath.Join(work, "first"), filepath.Join(work, "elsewhere", "second")
	run(t, work, "git", "clone", "-q", "file://"+must(filepath.Abs("../../..")), first)
	run(t, first, "git", "tag", version)
	run(t, first, "make", "install", "GOBIN="+filepath.Join(work, "bin"))
	run(t, first, "make", "dist", "TARGETS="+target)

	run(t, work, "sh", "-c", `umask 077 && git clone -q "file://$0" "$1" && TZ=Asia/Tokyo make -C "$1" dist "TARGETS=$2"`,
		first, second, target)
	if built := filesOf(first + "/dist"); len(built) != 2 || !maps.Equal(built, filesOf(second+"/dist")) {
		t.Error("two builds of one commit differ")
	}
	run(t, first+"/dist", "sha256sum", "--check", "--strict", "SHA256SUMS")
	name := "imgforge_" + version + "_" + strings.ReplaceAll(target, "/", "_")
	run(t, work, "tar", "-xzf", first+"/dist/"+name+".tar.gz")
	must(0, os.RemoveAll(first))
	must(0, os.RemoveAll(second))

	unpacked := filepath.Join(work, name)
	files := filesOf(unpacked)
	for name, want := range map[string]string{
		"LICENSE": "Apache License", "THIRD-PARTY-LICENSES": "The age Authors", "docs/reference/security.md": "# Security",
		"completions/_imgforge": "#compdef imgforge", "completions/imgforge.fish": "complete -c imgforge",
	} {
		if !strings.Contains(files[name], want) {
			t.Errorf("%s lacks %q", name, want)
		}
	}
	run(t, unpacked, "bash", "-c", ". completions/imgforge.bash && complete -p imgforge")
	t.Setenv("IMGFORGE_CACHE", t.TempDir())
	for _, program := range []string{unpacked + "/imgforge", work + "/bin/imgforge"} {
		if printed := run(t, work, program, "version"); !strings.HasPrefix(printed, "imgforge "+version+" (") ||
			!strings.Contains(printed, "butane v") {
			t.Errorf("%s says %s", program, printed)
		}
		wantStatic(t, program)
		wantMainJob(t, program)
	}
}

func wantStatic(t *testing.T, program string) {
	file := must(elf.Open(program))
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s is not static", program)
	}
}

// wantMainJob renders a master in an empty folder, and then locks and builds its image.
func wantMainJob(t *testing.T, program string) {
	dir := t.TempDir()
	run(t, dir, program, "render", "--role", "master")
	nodetest.Parse(t, must(os.ReadFile(dir+"/out/master.ign"))).Text(t, "/etc/kubernetes/manifests/kube-apiserver.yaml")

	upstream := upstreamtest.New(t, upstreamtest.Options{KubernetesVersion: profiles.DefaultVersion.String()})
	defer upstream.Close()
	upstream.WriteKey(dir)
	write(dir+"/cluster.yaml", []byte("version: 1\n"+upstream.ClusterYAML()))
	run(t, dir, program, "lock")
	run(t, dir, program, "build", "--role", "master", "--format", "oci")
	must(os.Stat(dir + "/out/images/master.oci/index.json"))
}
