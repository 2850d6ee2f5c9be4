//go:build real

package build

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/selinux"
	"github.com/imgforge/imgforge/layers/internal/selinux/selinuxtest"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func in(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	return cmd
}

// podman returns a maker of commands on a store of its own.
func podman(t *testing.T) func(dir string, args ...string) *exec.Cmd {
	store := must(os.MkdirTemp("", "podman")) // podman wants a short path
	t.Cleanup(func() {
		_ = syscall.Unmount(store+"/root/overlay", 0)
		must(0, os.RemoveAll(store))
	})
	return func(dir string, args ...string) *exec.Cmd {
		return in(dir,
			append([]string{"podman", "--root", store + "/root", "--runroot", store + "/run", "--tmpdir", store + "/tmp",
				"--network-config-dir", store + "/net", "--storage-driver", "vfs", "--events-backend", "none"}, args...)...)
	}
}

func TestRealArtifacts(t *testing.T) {
	contents := rpmtest.RealContents(t)
	p := newProject(t, upstreamtest.Options{Real: true, Contents: contents})
	policy := filepath.Join(selinuxtest.Policy(t), "file_contexts")
	members := []upstreamtest.Member{enforcing}
	for _, suffix := range selinux.Suffixes {
		if text, err := os.ReadFile(policy + suffix); err == nil {
			members = append(members, upstreamtest.Member{Name: contexts + suffix, Content: string(text)})
		}
	}
	p.extendBase(members...)
	p.site("packages: [agent]", agent)

	t.Run("image", func(t *testing.T) {
		result := p.build(imagerecord.OCI)
		run(t, in(filepath.Dir(result.Path), "sha256sum", "--check", "--strict", "worker.oci.sha256"))
		copied := t.TempDir()
		run(t, in("", "skopeo", "--insecure-policy", "copy", "--preserve-digests", "oci:"+result.Path, "dir:"+copied))
		if digest := run(t, in("", "skopeo", "manifest-digest", copied+"/manifest.json")); digest != result.Digest+"\n" {
			t.Errorf("skopeo's copy is %s", digest)
		}
		command := podman(t)
		id := strings.TrimSpace(run(t, command("", "pull", "--quiet", "dir:"+copied)))
		root := strings.TrimSpace(run(t, command("", "image", "mount", id)))
		checkFlattened(t, root)
	})

	// ostree's importer of containers commits each layer so, and lays them over each other.
	t.Run("ostree", func(t *testing.T) {
		result, dir := p.build(imagerecord.OCI), t.TempDir()
		run(t, in(dir, "ostree", "init", "--repo=repo", "--mode=bare"))
		for _, layer := range must(openImage(result).Manifest()).Layers {
			blob := filepath.Join(result.Path, "blobs/sha256", layer.Digest.Hex)
			run(t, in(dir, "ostree", "commit", "--repo=repo", "--fsync=false",
				"--branch=layer", "--tar-autocreate-parents", "--tree=tar="+blob))
			run(t, in(dir, "ostree", "checkout", "--repo=repo", "--fsync=false", "--union", "--whiteouts", "layer", "root"))
		}
		if links := run(t, in(dir+"/root", "readlink", "bin", "lib64", "usr/sbin", "usr/local",
			"opt")); links != "usr/bin\nusr/lib64\nbin\n../var/usrlocal\nvar/opt\n" {
			t.Errorf("the base's links are now %q", links)
		}
		checkFlattened(t, dir+"/root")
	})

	t.Run("extension", func(t *testing.T) {
		result, root := p.build(imagerecord.Extension), t.TempDir()+"/root"
		run(t, in(filepath.Dir(result.Path), "sha256sum", "--check", "--strict", "worker.sysext.raw.sha256"))
		run(t, in("", "fsck.erofs", "--extract="+root, "--preserve", result.Path))
		run(t, in("", "cmp", root+"/usr/bin/kubelet", contents["/usr/bin/kubelet"]))
		if info := must(os.Stat(root + "/usr/bin/agent")); info.Mode() != 0o750 || info.Sys().(*syscall.Stat_t).Gid != 321 {
			t.Errorf("agent: %v, %+v", info.Mode(), info.Sys())
		}
		if out := run(t, in("", "unshare", "--mount", "bash", "-euc", mergeExtension, "-",
			result.Path, policy, t.TempDir())); !strings.HasPrefix(out, "Kubernetes v1.") {
			t.Errorf("mounting and merging it:\n%s", out)
		}
	})
}

func checkFlattened(t *testing.T, root string) {
	// As on a node's first boot.
	run(t, in("", "systemd-sysusers", "--root", root))
	must(0, os.WriteFile(root+"/etc/passwd.new", []byte(run(t, in(root, "cat", "etc/passwd", "usr/lib/passwd"))), 0o644))
	must(0, os.Rename(root+"/etc/passwd.new", root+"/etc/passwd"))

	added := []string{"kubelet", "kubeadm", "kubectl", "kubernetes-cni", "cri-tools",
		"cri-o", "ethtool", "ipset", "ipset-libs", "conntrack-tools", "socat", "agent"}
	if out := run(t, rpmtest.Command(root, append([]string{"--query", "glibc"}, added...)...)); !strings.Contains(out,
		"kubelet-1.34.3-") {
		t.Errorf("rpm --query: %s", out)
	}
	if out := run(t, rpmtest.Command(root, append([]string{"--verify"}, added...)...)); out != "" {
		t.Errorf("rpm --verify: %s", out)
	}
	if out := run(t, rpmtest.Command(root, "--query", "--file", "/usr/libexec/cni/bridge")); !strings.HasPrefix(out,
		"kubernetes-cni-") {
		t.Errorf("rpm --query --file: %s", out)
	}
	for program, want := range map[string]string{"usr/bin/kubelet --version": "Kubernetes v1.",
		"sbin/ethtool --version": "ethtool version", "usr/sbin/ipset help": "ipset v"} {
		if out, _ := in(root, strings.Fields("./"+program)...).CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("%s: %s", program, out)
		}
	}
	if out := run(t, in(root, "getcap", "usr/bin/agentd")); !strings.Contains(out, "cap_net_raw=ep") {
		t.Errorf("getcap: %q", out)
	}
	must(0, os.WriteFile(root+"/usr/libexec/cni/bridge", []byte("changed"), 0o755))
	if out, err := rpmtest.Command(root, "--verify", "kubernetes-cni").Output(); err == nil ||
		!strings.Contains(string(out), "/usr/libexec/cni/bridge") {
		t.Errorf("rpm --verify misses a changed file: %s", out)
	}
}

// mergeExtension runs in a mount namespace of its own. The kernel reads the labels
// for setfiles, which prints those that it would change; then systemd merges the
// extension into a root that has only the base's os-release.
const mergeExtension = `image=$1 policy=$2 root=$3
mkdir -p "$root"/{image,usr/lib,etc,var/lib/extensions,run}
mount -t erofs -o ro,loop "$image" "$root/image"
setfiles -n -v -F -r "$root/image" "$policy" "$root/image"
echo "/.* system_u:object_r:wrong_t:s0" >"$root/wrong"
[ "$(setfiles -n -v -F -r "$root/image" "$root/wrong" "$root/image" | grep -c ':s0 to ')" = "$(find "$root/image" | wc -l)" ]
mount -t tmpfs tmpfs /run
printf 'ID=fedora\nVERSION_ID=44\n' >"$root/usr/lib/os-release"
cp "$image" "$root/var/lib/extensions/imgforge.raw"
mount --bind --make-shared "$root" "$root"
systemd-sysext --root "$root" merge 2>"$root/log"
"$root/usr/bin/kubelet" --version || { cat "$root/log"; exit 1; }
`

// hostPrograms returns programs of this machine with their libraries, for a base
// in which a container build can run.
func hostPrograms(t *testing.T, names ...string) (members []upstreamtest.Member) {
	files := map[string]string{"usr/lib/rpm/rpmrc": "/usr/lib/rpm/rpmrc", "usr/lib/rpm/macros": "/usr/lib/rpm/macros"}
	for _, name := range names {
		program := must(exec.LookPath(name))
		files["usr/bin/"+name] = program
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(run(t, in("", "ldd", program)), -1) {
			files["usr"+strings.TrimPrefix(library, "/usr")] = library
		}
	}
	for name, local := range files {
		members = append(members, upstreamtest.Member{Name: name, Content: string(must(os.ReadFile(local))), Mode: 0o755})
	}
	return append(members, upstreamtest.Member{Name: "etc/rpm/macros", Content: "%_dbpath " + rpmtest.DatabaseDir + "\n"})
}

func TestRealContainerfile(t *testing.T) {
	vendor := owning("vendor", "/opt/vendor/tool", "packaged")
	vendor.Scripts = map[string]string{"post": "cp /opt/vendor/tool /opt/vendor/generated"}
	p := newProject(t, upstreamtest.Options{Real: true})
	p.extendBase(hostPrograms(t, "bash", "rpm", "cp", "rm", "mkdir")...)
	p.site("packages: [vendor]\nfiles: [{path: /usr/share/motd, inline: hello}]", vendor)
	p.useLocalBase()
	context, command := p.build(imagerecord.Containerfile).Path, podman(t)
	run(t, command(context, "build", "--isolation", "chroot", "--network", "host", "--tag", "built", "."))
	root := strings.TrimSpace(run(t, command("", "image", "mount", "localhost/built")))
	run(t, rpmtest.Command(root, "--query", "kubelet", "vendor"))
	got := run(t, in(root, "cat", "usr/lib/opt/vendor/generated", "usr/share/motd", "usr/libexec/cni/bridge",
		"usr/lib/tmpfiles.d/zz-imgforge-site.conf", "usr/share/imgforge/images/list"))
	for _, want := range []string{"packagedhello", "echo bridge", "L /var/opt/vendor ", "registry.k8s.io/pause"} {
		if !strings.Contains(got, want) {
			t.Errorf("the image lacks %q:\n%s", want, got)
		}
	}
	for _, gone := range []string{"/var/opt/vendor", "/var/opt/cni/bin",
		"/etc/cni/net.d/10-crio-bridge.conflist.disabled", "/run/packages/install.sh"} {
		if _, err := os.Lstat(root + gone); err == nil {
			t.Errorf("the image holds %s", gone)
		}
	}
}

// useLocalBase puts the base in the project, so that podman asks no registry.
func (p *project) useLocalBase() {
	must(0, must(layout.Write(filepath.Join(p.spec.Dir, "base"), empty.Index)).AppendImage(p.upstream.Base))
	p.spec.OS.Image = upstreamtest.Text("oci:base")
}
