package resolve

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func digestOf(image v1.Image) v1.Hash {
	digest, _ := image.Digest()
	return digest
}

// ageBase leaves the first release's image in its build's archive alone.
func (p *project) ageBase(archive []byte) {
	p.DeleteImage(p.Base)
	p.PublishArchive(upstreamtest.FirstRelease, archive, digestOf(p.Base))
}

// lockAfresh is the first lock of a project, on a machine with an empty cache.
func (p *project) lockAfresh() {
	os.Remove(filepath.Join(p.spec.Dir, lockfile.FileName))
	p.client = p.Client()
}

func TestADeletedBaseComesFromItsArchive(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "node-tools")
	p.spec.OS.Release = upstreamtest.Text(upstreamtest.FirstRelease)
	lock, whileNew := p.lock(), p.text()
	p.ageBase(upstreamtest.Archive(p.Base))
	image, err := p.coldStore(lock).Base(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	equal(t, image.Manifest.Digest, digestOf(p.Base))

	p.lockAfresh()
	p.lock()
	equal(t, p.text(), whileNew)

	p.lockAfresh()
	p.SignImage(lock.OS.Image.Manifest, lock.OS.Image.Manifest, p.VendorKey)
	p.refuses("the signature of quay.io/fedora/fedora-coreos@")
}

func TestAnArchiveMustHoldTheLockedImage(t *testing.T) {
	p := newProject(t, upstreamtest.Options{})
	lock, other := p.lock(), upstreamtest.Image("amd64", nil, upstreamtest.Tar())
	wantGone := func(cause string) {
		t.Helper()
		_, err := p.coldStore(lock).Base(t.Context())
		for _, want := range []string{"about three months", cause, "`imgforge lock --update os`", "bundle", "registryMirrors"} {
			wantFault(t, err, want)
		}
	}
	p.DeleteImage(p.Base)
	wantGone("meta.json: 404")

	p.PublishArchive(upstreamtest.FirstRelease, upstreamtest.Archive(other), digestOf(other))
	wantGone("holds the manifest " + digestOf(other).String())
	if slices.ContainsFunc(p.Requests(), func(path string) bool { return strings.HasSuffix(path, ".ociarchive") }) {
		t.Error("an archive of another image was downloaded")
	}

	p.ageBase(upstreamtest.Archive(other))
	wantGone("lacks the blob " + lock.OS.Image.Manifest)

	layers, _ := p.Base.Layers()
	content, _ := layers[0].Compressed()
	layer, _ := io.ReadAll(content)
	p.ageBase(bytes.Replace(upstreamtest.Archive(p.Base), layer, make([]byte, len(layer)), 1))
	wantGone("not the expected " + sumOf(layer))

	p.ageBase(bytes.Repeat([]byte("no tar "), 200))
	wantGone("is not an OCI archive")

	// A server that is down says nothing of whether the image is gone.
	p.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		down := strings.HasSuffix(r.URL.Path, ".ociarchive")
		if down {
			w.WriteHeader(http.StatusBadGateway)
		}
		return down
	})
	if _, err := p.coldStore(lock).Base(t.Context()); err == nil || isFault(err) || !strings.Contains(err.Error(), "502") {
		t.Errorf("with the server down: %v", err)
	}
	p.Intercept(nil)

	p.spec.OS.Release = upstreamtest.Text(upstreamtest.FirstRelease)
	p.lockAfresh()
	p.refuses("set os.release to a newer one")
}

func TestAFedoraUnderDevelopment(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "node-tools")
	released := p.Path(p.FedoraURL())
	development := strings.Replace(released, "/releases/", "/development/", 1)
	move := func(from, to string) {
		os.MkdirAll(filepath.Dir(to), 0o755)
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	move(released, development)
	lock := p.lock()
	fetches := func(when string) {
		if _, err := p.coldStore(lock).RPM(t.Context(), named(lock, "ipset")); err != nil {
			t.Errorf("%s the release: %v", when, err)
		}
	}
	fetches("before")
	move(development, released)
	fetches("after")
}
