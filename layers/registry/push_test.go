package registry

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func TestParseDestination(t *testing.T) {
	for _, tc := range []struct{ text, role, want string }{
		{"registry.example.com/os", "", "registry.example.com/os:latest"},
		{"registry.example.com/os/:v1", "worker", "registry.example.com/os/worker:v1"},
		{"registry.example.com/os:v1", "worker", "registry.example.com/os/worker:v1"},
		{"docker.io/me/os:v1", "worker", "docker.io/me/os-worker:v1"},
		{"index.docker.io/me/", "worker", "index.docker.io/me/worker:latest"},
		{"docker.io/me/os", "", "docker.io/me/os:latest"},
		{"http://localhost:5000", "worker", "localhost:5000/worker:latest"},
		{"docker://registry.example.com:8443/os/", "worker", "registry.example.com:8443/os/worker:latest"},
	} {
		if got, err := ParseDestination(tc.text, tc.role); err != nil || got.String() != tc.want {
			t.Errorf("%s: got %v, %v", tc.text, got, err)
		}
	}
	for text, want := range map[string]string{
		"docker.io/me/os/worker":            "an account and one name",
		"docker.io/me":                      "an account and one name",
		"team/os":                           "does not start with a registry's host",
		"registry.example.com":              "names no repository",
		"registry.example.com/OS":           "lower case",
		"registry.example.com/os:":          "not a repository and tag",
		"me:hunter2@registry.example.com/o": "neither a digest nor credentials",
	} {
		if _, err := ParseDestination(text, ""); err == nil ||
			!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestPushWaitsOutARateLimit(t *testing.T) {
	image, dir := upstreamtest.Image("amd64", nil, upstreamtest.Tar()), t.TempDir()
	must(0, must(layout.Write(dir, empty.Index)).AppendImage(image))
	for _, method := range []string{http.MethodPatch, http.MethodPut} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
			// The library's own tries are over after some four seconds.
			server := httptest.NewServer(upstreamtest.Busy(store, 6, func(r *http.Request) bool { return r.Method == method }))
			defer server.Close()
			client := must(fetch.New(fetch.Options{Dir: t.TempDir()}))
			to := must(ParseDestination(server.URL+"/os", ""))
			pusher := NewPusher(client.Transport(), authn.NewMultiKeychain())
			if err := pusher.Image(t.Context(), dir, must(image.Digest()).String(), to, nil); err != nil {
				t.Fatal(err)
			}
			if got := must(remote.Head(to.tag)).Digest; got != must(image.Digest()) {
				t.Errorf("the tag names %s", got)
			}
		})
	}
}
