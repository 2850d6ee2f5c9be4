package payload

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/butane/config/common"
	"github.com/coreos/ignition/v2/config/v3_6/types"
	"github.com/vincent-petithory/dataurl"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/resolve"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// downloadProject has one role with `payload: download`, of the given built-in
// layers and the layer site.
func downloadProject(t *testing.T, definitions ...string) (*upstreamtest.Upstream, layers.Spec) {
	u := upstreamtest.New(t, upstreamtest.Options{})
	t.Cleanup(u.Close)
	spec := u.Spec(t.TempDir(), u.Role("worker", layers.PayloadDownload, append(definitions, "site")...))
	writeSiteLayer(spec, "")
	return u, spec
}

func writeSiteLayer(spec layers.Spec, text string) {
	os.Mkdir(filepath.Join(spec.Dir, "layers"), 0o755)
	os.WriteFile(filepath.Join(spec.Dir, "layers/site.yaml"), []byte("version: 1\n"+text), 0o644)
}

// downloadConfig locks, and has Butane and Ignition read the fragment.
func downloadConfig(t *testing.T, u *upstreamtest.Upstream, spec layers.Spec) types.Config {
	t.Helper()
	if _, _, err := resolve.Lock(t.Context(), spec, u.Client(), resolve.Options{}); err != nil {
		t.Fatal(err)
	}
	u.Requests()
	fragment, err := Fragment(spec, spec.Roles[0], Inputs{})
	if requests := u.Requests(); err != nil || requests != nil {
		t.Fatalf("got %v, after the requests %v", err, requests)
	}
	config, report, err := fragment.ToIgn3_6(common.TranslateOptions{NoResourceAutoCompression: true})
	if err != nil || len(report.Entries) > 0 {
		t.Fatalf("%v: %s", err, report)
	}
	return config
}

// fetchedContents gets a file as Ignition would, and insists on a hash for a URL.
func fetchedContents(t *testing.T, u *upstreamtest.Upstream, f types.File) []byte {
	t.Helper()
	if inline, err := dataurl.DecodeString(*f.Contents.Source); err == nil {
		return inline.Data
	}
	if !strings.HasPrefix(*f.Contents.Source, u.URL+"/") {
		t.Fatalf("%s does not go through the mirror", *f.Contents.Source)
	}
	response, err := http.Get(*f.Contents.Source)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	if hash := f.Contents.Verification.Hash; hash == nil || *hash != fmt.Sprintf("sha256-%x", sha256.Sum256(data)) {
		t.Errorf("%s has the wrong hash", f.Path)
	}
	return data
}

func TestDownloadFragment(t *testing.T) {
	u, spec := downloadProject(t, "kubernetes", "node-tools", "crio")
	spec.Roles[0].TrustAnchors = []layers.Certificate{{Name: "corp.pem", PEM: []byte("PEM\n")}}
	writeSiteLayer(spec, `files:
- {path: /usr/share/site/motd, inline: "${{ node.name }}"}
- {path: /lib/sysctl.d/site.conf, inline: a=1}
- {path: /usr/lib/systemd/system/site.service, inline: "[Service]\nExecStart=/usr/local/bin/k"}
- {path: /bin/k, link: kubectl}`)
	config := downloadConfig(t, u, spec)
	var got []string
	for _, f := range config.Storage.Files {
		if contents := fetchedContents(t, u, f); strings.HasSuffix(f.Path, "motd") && string(contents) != "${{ node.name }}" {
			t.Errorf("motd holds %q", contents)
		}
		if strings.HasPrefix(f.Path, UnpackDir) {
			f.Path = "ARCHIVE" + strings.TrimLeft(filepath.Base(f.Path), "0123456789abcdef")
		}
		got = append(got, fmt.Sprintf("%s %o", f.Path, *f.Mode))
	}
	for _, link := range config.Storage.Links {
		got = append(got, link.Path+" -> "+*link.Target)
	}
	for _, unit := range config.Systemd.Units {
		got = append(got, fmt.Sprint(unit.Name, " ", unit.Enabled != nil))
	}
	slices.Sort(got)
	if want := []string{
		"/etc/pki/ca-trust/source/anchors/corp.pem 644", "/etc/sysctl.d/site.conf 644",
		"/var/usrlocal/bin/imgforge-unpack 755", "/var/usrlocal/bin/k -> kubectl",
		"/var/usrlocal/bin/kubeadm 755", "/var/usrlocal/bin/kubectl 755",
		"/var/usrlocal/bin/kubelet 755", "/var/usrlocal/share/site/motd 644",
		"ARCHIVE.tar.gz 600", "ARCHIVE.tar.gz 600", "ARCHIVE.tar.gz 600",
		"ARCHIVE.tar.gz.list 644", "ARCHIVE.tar.gz.list 644", "ARCHIVE.tar.gz.list 644",
		"imgforge-unpack.service true", "site.service false",
	}; !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestDownloadFaults(t *testing.T) {
	u, spec := downloadProject(t, "kubernetes")
	wantFault := func(spec layers.Spec, want string) {
		t.Helper()
		if _, err := Fragment(spec, spec.Roles[0], Inputs{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	wantFault(spec, "the project has no lock [missing-lock]\n  hint: run `imgforge lock`")
	if fragment, err := Fragment(spec, u.Role("lb", layers.PayloadDownload), Inputs{}); fragment != nil || err != nil {
		t.Errorf("a role that fetches nothing got %v, %v", fragment, err)
	}
	downloadConfig(t, u, spec)
	newer := spec
	newer.KubernetesVersion = "1.34.4"
	wantFault(newer, "[stale-lock]\n  hint: run `imgforge lock`")
	for file, want := range map[string]string{
		"{path: /boot/x, inline: x}":          "layers/site.yaml:2:9: error: `payload: download` cannot write /boot/x",
		"{path: /usr/bin/kubelet, inline: x}": "goes to /var/usrlocal/bin/kubelet, as does built-in:layers/kubernetes.yaml",
	} {
		writeSiteLayer(spec, "files: ["+file+"]")
		wantFault(spec, want)
	}
}

func TestDownloadKeepsSpecialBits(t *testing.T) {
	u, spec := downloadProject(t)
	writeSiteLayer(spec, "files: [{path: /usr/bin/x, inline: x, mode: '4755'}]")
	if f := downloadConfig(t, u, spec).Storage.Files[0]; f.Path != "/var/usrlocal/bin/x" || *f.Mode != 0o4755 {
		t.Errorf("%s has the mode %o", f.Path, *f.Mode)
	}
}
