package build

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/validate"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdxlib"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/rpm/rpmdb"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// agent has one of everything that needs care.
var agent = rpmtest.Package{
	Name:     "agent",
	Provides: []string{"libagent.so.1()(64bit)"},
	Files: []rpmtest.File{
		{Path: "/usr/sbin/agent", Mode: 0o750, Content: "agent", Group: "agent", Caps: "cap_net_raw=ep"},
		{Path: "/usr/sbin/agentd", Mode: 0o750, HardLink: "/usr/sbin/agent", Group: "agent", Caps: "cap_net_raw=ep"},
		{Path: "/usr/bin/agent-helper", Mode: fs.ModeSetuid | 0o755, Content: "helper", Owner: "chrony"},
		{Path: "/opt/agent/lib/libagent.so.1.2", Content: "library"},
		{Path: "/etc/ld.so.conf.d/agent.conf", Content: "/opt/agent/lib\n"},
		{Path: "/etc/agent.bin", Mode: 0o600, Content: "\xff\x00${{ x }}", Config: true},
		{Path: "/usr/lib/systemd/system/agent.service",
			Content: "[Service]\nExecStart=/usr/bin/agent\n[Install]\nWantedBy=multi-user.target\n"},
		{Path: "/usr/lib/sysctl.d/60-agent.conf", Content: "vm.swappiness = 1\n"},
		{Path: "/var/lib/agent", Mode: fs.ModeDir | 0o700, Group: "agent"},
		{Path: "/var/log/agent.log", Ghost: true},
	},
	Scripts: map[string]string{"pre": "getent group agent >/dev/null || groupadd -r -g 321 agent",
		"post": "/sbin/ldconfig\nsystemctl enable agent.service"},
}

func TestImage(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	tools := upstreamtest.Gzip(upstreamtest.Tar(upstreamtest.Member{Name: "./v1/tool", Content: "from an archive"}))
	p.upstream.Publish("https://example.com/tools.tgz", tools)
	p.site(fmt.Sprintf(`packages: [agent]
files: [{path: /usr/share/site/motd, inline: hello}, {path: /bin/k, link: kubectl}]
downloads: [{url: "https://example.com/tools.tgz", sha256: "%x", member: v1/tool, path: /usr/bin/tool}]
images: [registry.example.com/site/agent:1]`, sha256.Sum256(tools)), agent)
	p.worker().TrustAnchors = []layers.Certificate{{Name: "corp.pem", PEM: []byte("anchor")}}
	p.worker().KernelArguments = []string{"quiet", `a="b 'c'"`}
	result := p.build("")

	image := openImage(result)
	if err := validate.Image(image); err != nil {
		t.Error(err)
	}
	config, base := must(image.ConfigFile()), must(p.upstream.Base.ConfigFile())
	if !maps.Equal(config.Config.Labels, base.Config.Labels) ||
		config.RootFS.DiffIDs[0] != base.RootFS.DiffIDs[0] || len(config.History) != len(config.RootFS.DiffIDs) {
		t.Errorf("the base is not kept: %+v", config)
	}
	files := flatten(result)
	for path, want := range map[string]string{
		"/usr/bin/kubelet": "kubelet", "/usr/bin/ipset": "ipset", "/usr/libexec/cni/bridge": "bridge",
		"/usr/share/site/motd": "hello", "/usr/bin/tool": "from an archive",
		"/etc/pki/ca-trust/source/anchors/corp.pem":               "anchor",
		"/usr/share/imgforge/images/list":                         " registry.example.com/site/agent:1 ",
		"/etc/crio/crio.conf.d/60-imgforge-images.conf":           `"registry.k8s.io/pause:3.10.1"`,
		"/usr/lib/bootc/kargs.d/50-imgforge.toml":                 `kargs = ['quiet', "a=\"b 'c'\""]`,
		"/usr/lib/tmpfiles.d/zz-imgforge-site.conf":               "d /var/lib/agent 0700 root agent -",
		"/usr/lib/sysusers.d/zz-imgforge-agent.conf":              "g agent 321",
		"/usr/lib/systemd/system-preset/10-imgforge-agent.preset": "enable agent.service",
		"/usr/lib/systemd/system/imgforge-ldconfig.service":       "ldconfig -X",
	} {
		if !strings.Contains(files[path].text, want) {
			t.Errorf("%s holds %q, want %q", path, files[path].text, want)
		}
	}
	for path, want := range map[string]string{"/usr/sbin": "bin", "/opt": "var/opt", "/usr/bin/k": "kubectl",
		"/usr/lib/opt/agent/lib/libagent.so.1": "libagent.so.1.2", "/usr/bin/agentd": "usr/bin/agent"} {
		if files[path].Header == nil || files[path].Linkname != want {
			t.Errorf("%s is not a link to %s", path, want)
		}
	}
	if f := files["/usr/bin/agent"]; f.Gid != 321 || len(f.PAXRecords["SCHILY.xattr.security.capability"]) != 20 {
		t.Errorf("agent: %+v", f.Header)
	}
	if f := files["/usr/bin/agent-helper"]; f.Uid != 994 || f.Mode != 0o4755 {
		t.Errorf("agent-helper: %+v", f.Header)
	}
	for path := range files {
		if strings.HasPrefix(path, "/var/") && !strings.HasSuffix(files[path].Name, "/") && files[path].Size > 0 ||
			strings.Contains(path, "crio-bridge") || path == "/var/lib/agent" {
			t.Errorf("the image holds %s", path)
		}
	}
	database := filepath.Join(t.TempDir(), "rpmdb.sqlite")
	must(0, os.WriteFile(database, []byte(files["/usr/share/rpm/rpmdb.sqlite"].text), 0o644))
	var installed []string
	for _, pkg := range must(rpmdb.Read(database)) {
		installed = append(installed, pkg.Name)
	}
	checkSBOM(t, result, installed)
}

// checkSBOM wants every installed package in it, and what else the site layer adds.
func checkSBOM(t *testing.T, result Result, installed []string) {
	t.Helper()
	document := must(spdxjson.Read(bytes.NewReader(must(os.ReadFile(result.Path + SBOMSuffix)))))
	if err := spdxlib.ValidateDocument(document); err != nil {
		t.Error(err)
	}
	listed := map[string]string{}
	for _, p := range document.Packages {
		listed[p.PackageName] = p.PackageDownloadLocation
		for _, sum := range p.PackageChecksums {
			listed[p.PackageName] += " sha256:" + sum.Value
		}
		for _, ref := range p.PackageExternalReferences {
			listed[p.PackageName] += " " + ref.Locator
		}
	}
	if !slices.Contains(installed, "kubelet") || !slices.Contains(installed, "glibc") {
		t.Errorf("the rpmdb has only %q", installed)
	}
	want := map[string]string{"worker.oci": result.Digest, "/usr/bin/tool": "https://example.com/tools.tgz",
		"registry.example.com/site/agent:1": "pkg:oci/agent@sha256%3A"}
	for _, name := range installed {
		want[name] = "pkg:rpm/fedora/"
	}
	want["agent"] = "pkg:rpm/fedora/agent@1-1?arch=x86_64&distro=fedora-44"
	for name, text := range want {
		if !strings.Contains(listed[name], text) {
			t.Errorf("the SBOM says of %s: %q; want %q", name, listed[name], text)
		}
	}
}

func TestRolesShareLayers(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.build("")
	worker := p.artifact("worker", imagerecord.OCI)
	p.out = t.TempDir() // so that nothing is merely reused
	must(p.try(t.Context(), 1, ""))
	var own []string
	for _, layer := range p.artifact("master", imagerecord.OCI).Layers {
		if !slices.Contains(worker.Layers, layer) {
			own = append(own, layer.Name)
		}
	}
	if want := []string{"keepalived", databaseLayer}; !slices.Equal(own, want) {
		t.Errorf("the master's own layers are %q, want %q", own, want)
	}
	p.build("")
	blob := func(role string) fs.FileInfo {
		return must(os.Stat(filepath.Join(p.out, "images", blobName(role+".oci", worker.Layers[0].Digest))))
	}
	if !os.SameFile(blob("worker"), blob("master")) {
		t.Error("a shared layer was written twice")
	}
}

func TestArm(t *testing.T) {
	t.Parallel()
	result := newProject(t, upstreamtest.Options{Arch: "aarch64"}).build("")
	if arch := must(openImage(result).ConfigFile()).Architecture; arch != "arm64" {
		t.Errorf("the image is for %s", arch)
	}
}
