package registry

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func TestRetryAfterAtEachStepOfAPull(t *testing.T) {
	image, store := imageFor("amd64"), memory.New(memory.Logger(log.New(io.Discard, "", 0)))
	serve := func(handler http.Handler) (reference string) {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return strings.TrimPrefix(server.URL, "http://") + "/site/image:1"
	}
	must(0, remote.Write(must(name.ParseReference(serve(store))), image))
	for step, part := range map[string]string{"login": "/v2/", "manifest": "/manifests/", "blob": "/blobs/"} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			busy := upstreamtest.Busy(store, 1, func(r *http.Request) bool { return strings.Contains(r.URL.Path, part) })
			wantImage(t, newPuller(t, "amd64"), serve(busy), image)
		})
	}
}
