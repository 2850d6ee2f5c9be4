package build

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func owning(name, path, content string) rpmtest.Package {
	return rpmtest.Package{Name: name, Files: []rpmtest.File{{Path: path, Content: content}}}
}

func TestConflicts(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.site("packages:\n- a\n- b", owning("a", "/usr/bin/x", "1"), owning("b", "/sbin/x", "2"))
	p.refuses("", "site.yaml:4:3: error: /usr/bin/x has two owners: package a-1-1.x86_64 (", "and package b-1-1.x86_64")
	p.site("files:\n- {path: /usr/bin/kubelet, inline: x}\n- {path: /etc/passwd, inline: x}")
	p.refuses(imagerecord.Extension, "site.yaml:3:", "two owners: package kubelet-",
		"site.yaml:4:", "the base image already has a different /etc/passwd")
}

func privateKey() string {
	_, private, err := ed25519.GenerateKey(nil)
	return string(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(must(private, err)))}))
}

func TestNoPrivateKeyEnters(t *testing.T) {
	t.Parallel()
	key := privateKey()
	archive := upstreamtest.Gzip(upstreamtest.Tar(upstreamtest.Member{Name: "key", Content: key}))
	p := newProject(t, upstreamtest.Options{})
	p.upstream.Publish("https://example.com/a.tgz", archive)
	for _, prepare := range []func(){
		func() { p.site("packages: [a]", owning("a", "/etc/pki/a.key", key)) },
		func() {
			p.site(fmt.Sprintf(`downloads: [{url: "https://example.com/a.tgz", sha256: "%x", member: key, path: /usr/share/a}]`,
				sha256.Sum256(archive)))
		},
		func() { p.site(""); p.worker().TrustAnchors = []layers.Certificate{{Name: "a.pem", PEM: []byte(key)}} },
	} {
		prepare()
		for _, format := range imagerecord.Formats {
			p.refuses(format, "holds a private key")
		}
	}
}

func TestScriptlets(t *testing.T) {
	t.Parallel()
	vendor := owning("vendor", "/opt/vendor/it's here", "x")
	vendor.Scripts = map[string]string{"pre": "useradd -r vendor", "post": "/opt/vendor/setup --licence"}
	p := newProject(t, upstreamtest.Options{})
	p.site("packages: [vendor]", vendor)
	p.refuses("", "layers/site.yaml:2:12: ", "ignoreScriptlets: [vendor]", "--format containerfile")

	context := p.build(imagerecord.Containerfile).Path
	for name, lines := range map[string][]string{
		"Containerfile": {"FROM quay.io/fedora/fedora-coreos@" + must(p.upstream.Base.Digest()).String() + "\n",
			"ADD layers/5-imgforge-images.tar /\n"},
		"packages/install.sh": {"move '/opt/vendor' '/usr/lib/opt/vendor'\n",
			"rm -f '/etc/cni/net.d/10-crio-bridge.conflist.disabled'\n"},
	} {
		text := string(must(os.ReadFile(context + "/" + name)))
		for _, line := range lines {
			if !strings.Contains(text, line) {
				t.Errorf("%s lacks %q:\n%s", name, line, text)
			}
		}
	}

	p.site("packages: [vendor]\nignoreScriptlets: [vendor]")
	files := flatten(p.build(""))
	if files["/usr/lib/opt/vendor/it's here"].text != "x" {
		t.Error("the package's file is not in the image")
	}
	if !strings.HasPrefix(files["/usr/lib/sysusers.d/zz-imgforge-vendor.conf"].text, "u vendor ") {
		t.Error("the package's user was ignored with its other scriptlet")
	}
}

// In Fedora, keepalived leads through net-snmp and Perl to groff-base.
func TestKeepalivedBringsGroff(t *testing.T) {
	t.Parallel()
	groff := owning("groff-base", "/usr/bin/soelim.groff", "x")
	groff.Scripts = map[string]string{
		"pre":  "[ -L /usr/bin/soelim ] || rm -f /usr/bin/soelim",
		"post": "update-alternatives --install /usr/bin/soelim soelim /usr/bin/soelim.groff 300",
	}
	snmp := rpmtest.Package{Name: "net-snmp-agent-libs", Version: "6",
		Provides: []string{"libnetsnmpagent.so.40()(64bit)"}, Requires: []string{"groff-base"}}
	p := newProject(t, upstreamtest.Options{})
	p.site("", groff, snmp)
	master, err := p.try(t.Context(), 1, "")
	if err != nil {
		t.Fatal(err)
	}
	if flatten(master)["/usr/bin/soelim.groff"].text != "x" {
		t.Error("groff-base is not in the image")
	}
}

func TestDownloadPayloadHasNoImage(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.worker().Payload = layers.PayloadDownload
	p.refuses(imagerecord.OCI, "`payload: download`, which has no image")
}
