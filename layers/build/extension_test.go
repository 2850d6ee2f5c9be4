package build

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/butane/config/common"
	"github.com/erofs/go-erofs"
	"github.com/vincent-petithory/dataurl"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/upstreamtest"
	"github.com/imgforge/imgforge/render/payload"
)

const contexts = "etc/selinux/targeted/contexts/files/file_contexts"

var enforcing = upstreamtest.Member{Name: "etc/selinux/config", Content: "SELINUX=enforcing\nSELINUXTYPE=targeted\n"}

func TestExtension(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.extendBase(enforcing,
		upstreamtest.Member{Name: contexts, Content: "/ -d root_t\n/usr(/.*)? usr_t\n/usr/bin/kubelet.* -- kubelet_exec_t\n"},
		upstreamtest.Member{Name: contexts + ".local", Content: "/usr/libexec/cni/.* site_t\n"})
	p.site("packages: [agent]", agent)
	p.worker().Payload = layers.PayloadExtension
	file := must(os.Open(p.build("").Path))
	defer file.Close()
	image := must(erofs.Open(file))

	special := map[string]string{".": "root_t", "usr/bin/kubelet": "kubelet_exec_t"}
	must(0, fs.WalkDir(image, ".", func(name string, e fs.DirEntry, err error) error {
		want, ok := special[name]
		delete(special, name)
		if strings.HasPrefix(name, "usr/libexec/cni/") {
			want = "site_t"
		} else if !ok {
			want = "usr_t"
		}
		if got := must(must(e, err).Info()).Sys().(*erofs.Stat).Xattrs["security.selinux"]; got != want+"\x00" {
			t.Errorf("%s is labelled %q, want %s", name, got, want)
		}
		if name != "." && !strings.HasPrefix(name, "usr") ||
			slices.Contains([]string{"usr/sbin", "usr/local", "usr/share/rpm"}, name) {
			t.Errorf("the extension holds %s", name)
		}
		return nil
	}))
	if len(special) > 0 {
		t.Errorf("the extension lacks %q", special)
	}
	for name, want := range map[string]string{
		"usr/lib/extension-release.d/extension-release.imgforge": "ID=fedora\nVERSION_ID=44\nARCHITECTURE=x86-64\n",
		"usr/bin/agentd": "agent",
	} {
		if got, err := fs.ReadFile(image, name); string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
}

func TestExtensionNeedsThePolicyOfAnEnforcingBase(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	if warnings := p.build(imagerecord.Extension).Warnings.Error(); !strings.Contains(warnings, "has no labels") {
		t.Errorf("without SELinux: %q", warnings)
	}
	p.out = t.TempDir()
	p.extendBase(enforcing)
	p.site("")
	p.refuses(imagerecord.Extension, "SELinux policy", "file_contexts")
}

func TestExtensionLimitsEtc(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.site("packages: [a]", owning("a", "/etc/huge", strings.Repeat("x", maxEtc+1)))
	p.refuses(imagerecord.Extension, "/etc/huge", "payload: image")
}

func TestExtensionFragment(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.site("packages: [agent]\nfiles: [{path: /etc/odd, inline: \" a\\r\\n\\tb \\n\\n\"}, {path: /etc/alias, link: odd}]", agent)
	p.worker().Payload = layers.PayloadExtension
	inputs := payload.Inputs{OutDir: p.out, ExtensionURL: "https://boot.example.com/assets/?token=1"}
	refuses := func(want string) {
		t.Helper()
		if _, err := payload.Fragment(p.spec, *p.worker(), inputs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	refuses("run `imgforge build --role worker --format extension`")
	result := p.build("")

	fragment := must(payload.Fragment(p.spec, *p.worker(), inputs))
	config, report, err := fragment.ToIgn3_6(common.TranslateOptions{NoResourceAutoCompression: true})
	if err != nil || len(report.Entries) > 0 {
		t.Fatal(err, report)
	}
	got := map[string]string{}
	for _, f := range config.Storage.Files {
		if data, err := dataurl.DecodeString(*f.Contents.Source); err == nil {
			got[f.Path] = string(data.Data)
		} else {
			got[f.Path] = *f.Contents.Source + " " + *f.Contents.Verification.Hash
		}
		if f.Path == "/etc/agent.bin" && *f.Mode != 0o600 {
			t.Errorf("%s has mode %o", f.Path, *f.Mode)
		}
	}
	for _, link := range config.Storage.Links {
		got[link.Path] = "-> " + *link.Target
	}
	for _, unit := range config.Systemd.Units {
		if unit.Contents != nil {
			got[unit.Name] = *unit.Contents
		} else if unit.Enabled != nil && *unit.Enabled {
			got[unit.Name] = "enabled"
		}
		for _, dropin := range unit.Dropins {
			got[unit.Name+".d"] = *dropin.Contents
		}
	}
	for name, want := range map[string]string{
		"/var/lib/extensions/imgforge.raw": "https://boot.example.com/assets/worker.sysext.raw?token=1 sha256-" +
			outputs(p.out)["worker.sysext.raw"],
		"systemd-sysext.service": "enabled",
		"/etc/agent.bin":         "\xff\x00${{ x }}", "/etc/odd": " a\r\n\tb \n\n", "/etc/alias": "-> odd",
		"/etc/sysctl.d/60-agent.conf":                         "vm.swappiness = 1\n",
		"/etc/sysusers.d/zz-imgforge-agent.conf":              "g agent 321",
		"/etc/tmpfiles.d/zz-imgforge-site.conf":               "/var/lib/agent",
		"/etc/systemd/system-preset/10-imgforge-agent.preset": "enable agent.service",
		"agent.service": "ExecStart=/usr/bin/agent", "imgforge-images.service": "load-images",
		"multi-user.target.d": "[Unit]\nWants=imgforge-images.service\n", "sysinit.target.d": "Wants=imgforge-ldconfig.service",
	} {
		if !strings.Contains(got[name], want) {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
	if result.Digest != "sha256:"+outputs(p.out)["worker.sysext.raw"] {
		t.Errorf("the result's digest is not the file's")
	}

	inputs.ExtensionURL = ""
	refuses("set os.extensionURL")
	inputs.ExtensionURL = "ftp://example.com/images"
	refuses("not a URL that Ignition can fetch")
	p.worker().TrustAnchors = []layers.Certificate{{Name: "a.pem", PEM: []byte("a")}}
	refuses("was built before the project or its lock last changed")
}
