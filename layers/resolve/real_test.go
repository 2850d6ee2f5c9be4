//go:build real

package resolve

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// Here rpmbuild, rpmsign, createrepo_c and rpm make all that is locked.
func TestRealBuiltInLayers(t *testing.T) {
	checkBuiltInLayers(newProject(t, upstreamtest.Options{Real: true}, worker...))
}

func TestRealRepositoryWithSHA512(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.SetRepository(siteURL, p.OSKey, agent)
	p.Remove(siteURL + "repodata")
	if out, err := exec.Command("createrepo_c", "--checksum", "sha512", p.Path(siteURL)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	p.site(siteRepository("osKey: true"))
	lock := p.lock()
	path, err := p.coldStore(lock).RPM(t.Context(), named(lock, "agent"))
	if err != nil {
		t.Fatal(err)
	}
	out, _ := exec.Command("sha256sum", path).Output()
	equal(t, strings.Fields(string(out))[0], named(lock, "agent").SHA256)
}

// coreos-assembler makes a build's archive with this command.
func TestRealArchiveBySkopeo(t *testing.T) {
	p := newProject(t, upstreamtest.Options{})
	archive := filepath.Join(t.TempDir(), "out.ociarchive")
	from := "docker://" + strings.TrimPrefix(p.URL, "http://") + "/quay.io/fedora/fedora-coreos:stable"
	skopeo := exec.Command("skopeo", "--insecure-policy", "copy",
		"--src-tls-verify=false", "--preserve-digests", from, "oci-archive:"+archive)
	if out, err := skopeo.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	data, err := os.ReadFile(archive)
	if err != nil {
		t.Fatal(err)
	}
	p.ageBase(data)
	equal(t, p.lock().OS.Image.Manifest, digestOf(p.Base).String())
}
