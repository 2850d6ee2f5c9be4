//go:build real

package locker

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/upstreamtest"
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
