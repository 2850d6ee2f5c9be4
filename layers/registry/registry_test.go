package registry

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgforge/imgforge/internal/fetch"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func imageFor(arch string) v1.Image {
	image := must(random.Image(1000, 3))
	config := must(image.ConfigFile())
	config.OS, config.Architecture = "linux", arch
	return must(mutate.ConfigFile(image, config))
}

func newPuller(t *testing.T, arch string) *Puller {
	return &Puller{Client: must(fetch.New(fetch.Options{Dir: t.TempDir(), Backoff: time.Millisecond})), Arch: arch}
}

func wantImage(t *testing.T, p *Puller, reference string, want v1.Image) *Image {
	t.Helper()
	pin, err := p.Resolve(t.Context(), reference)
	if err != nil {
		t.Fatal(err)
	}
	image := must(p.Pull(t.Context(), reference, pin))
	if image.Manifest.Digest != must(want.Digest()) ||
		image.Manifest.MediaType != must(want.MediaType()) || len(image.Layers) != 3 {
		t.Fatalf("got %+v", image)
	}
	for _, blob := range image.Blobs() {
		if hash, size, _ := v1.SHA256(strings.NewReader(string(must(os.ReadFile(blob.Path))))); hash != blob.Digest ||
			size != blob.Size {
			t.Errorf("%s is not %+v", blob.Path, blob.Descriptor)
		}
	}
	return image
}

func wantError(t *testing.T, p *Puller, reference, want string) {
	t.Helper()
	pin, err := p.Resolve(t.Context(), reference)
	if err == nil {
		_, err = p.Pull(t.Context(), reference, pin)
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %s", reference, err, want)
	}
}

func TestRegistry(t *testing.T) {
	backend := memory.New(memory.Logger(log.New(io.Discard, "", 0)))
	open := httptest.NewServer(backend)
	defer open.Close()
	host := strings.TrimPrefix(open.URL, "http://")
	tuned, amd, arm := imageFor("amd64"), imageFor("amd64"), imageFor("arm64")
	add := func(image v1.Image, platform string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: must(v1.ParsePlatform(platform))}}
	}
	index := mutate.AppendManifests(empty.Index, add(tuned, "linux/amd64/v3"),
		add(amd, "linux/amd64"), add(arm, "linux/arm64/v8"))
	must(0, remote.WriteIndex(must(name.ParseReference(host+"/hub/library/app:1")), index))
	must(0, remote.Write(must(name.ParseReference(host+"/lone:1")), arm))

	t.Run("architectures", func(t *testing.T) {
		if image := wantImage(t, newPuller(t, "amd64"), host+"/hub/library/app:1",
			amd); image.Index.Digest != must(index.Digest()) {
			t.Errorf("got the index %+v", image.Index)
		}
		wantImage(t, newPuller(t, "arm64"), host+"/hub/library/app:other@"+must(index.Digest()).String(), arm)
		if image := wantImage(t, newPuller(t, "arm64"), host+"/lone:1", arm); image.Index != nil {
			t.Error("a lone manifest has an index")
		}
		wantError(t, newPuller(t, "amd64"), host+"/lone:1", `is built for "arm64", and the project for amd64`)
		wantError(t, newPuller(t, "s390x"), host+"/hub/library/app:1", "no build for linux/s390x, only for: linux/amd64/v3")
	})

	t.Run("mirrors in order, then the cache alone", func(t *testing.T) {
		p := newPuller(t, "amd64")
		p.Mirrors = map[string][]string{"localhost:1": {open.URL + "/empty", open.URL + "/hub"}}
		wantImage(t, p, "localhost:1/library/app:1", amd)
		wantImage(t, &Puller{Client: must(fetch.New(fetch.Options{Dir: p.Client.Dir(), Offline: true})), Arch: "amd64"},
			"localhost:1/library/app:1", amd)
	})

	t.Run("a token from the usual credential file", func(t *testing.T) {
		guarded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); r.URL.Path == "/token" && password == "s3cret" {
				fmt.Fprint(w, `{"token": "pass"}`)
			} else if r.Header.Get("Authorization") == "Bearer pass" {
				backend.ServeHTTP(w, r)
			} else {
				w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
		defer guarded.Close()
		host, dir := strings.TrimPrefix(guarded.URL, "http://"), t.TempDir()
		t.Setenv("DOCKER_CONFIG", dir)
		wantError(t, newPuller(t, "arm64"), host+"/lone:1", "401 Unauthorized")
		os.WriteFile(filepath.Join(dir, "config.json"), fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`,
			host, base64.StdEncoding.EncodeToString([]byte("me:s3cret"))), 0o600)
		wantImage(t, newPuller(t, "arm64"), host+"/lone:1", arm)
	})
}

func TestMirrorsOfDockerHub(t *testing.T) {
	p := &Puller{Mirrors: map[string][]string{"docker.io": {"mirror.example.com/hub"}}}
	if got := must(p.repository("docker.io/library/app:1")).locations; len(got) != 1 ||
		got[0].Name() != "mirror.example.com/hub/library/app" || got[0].Scheme() != "https" {
		t.Errorf("got %v", got)
	}
}

func TestLayout(t *testing.T) {
	dir := t.TempDir()
	puller := func() *Puller {
		p := newPuller(t, "amd64")
		p.Dir = dir
		return p
	}
	wantError(t, puller(), "oci:base", "is not an OCI layout")
	one, two := imageFor("amd64"), imageFor("amd64")
	path := must(ocilayout.Write(filepath.Join(dir, "base"), empty.Index))
	must(0, path.AppendImage(one))
	wantImage(t, puller(), "oci:base", one)
	must(0, path.AppendImage(two, ocilayout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": "two"})))
	wantError(t, puller(), "oci:base", "matches 2 images")
	wantImage(t, puller(), "oci:base:two", two)

	layer := filepath.Join(dir, "base/blobs/sha256", must(two.Manifest()).Layers[1].Digest.Hex)
	os.WriteFile(layer, []byte("damaged"), 0o644)
	wantError(t, puller(), "oci:base:two", "[digest-mismatch]")
	os.Remove(layer)
	wantError(t, puller(), "oci:base:two", "lacks its blob")
}
