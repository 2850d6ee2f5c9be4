package upstreamtest

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

type manifest struct {
	mediaType types.MediaType
	digest    v1.Hash
	raw       []byte
}

// Taggable is an image or an index.
type Taggable interface {
	MediaType() (types.MediaType, error)
	Digest() (v1.Hash, error)
	RawManifest() ([]byte, error)
}

// AddImage serves an image or an index under a fully qualified reference, and
// returns its digest. A tag that was never added gets SmallIndex on first request,
// unless the reference holds the word "missing".
func (u *Upstream) AddImage(reference string, image Taggable) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.manifests[reference] = u.store(image)
	return u.manifests[reference].digest.String()
}

func (u *Upstream) store(top Taggable) manifest {
	m := manifest{must(top.MediaType()), must(top.Digest()), must(top.RawManifest())}
	u.manifests[m.digest.String()] = m
	switch top := top.(type) {
	case v1.ImageIndex:
		for _, child := range must(top.IndexManifest()).Manifests {
			u.store(must(top.Image(child.Digest)))
		}
	case v1.Image:
		for _, layer := range blobsOf(top) {
			u.blobs[must(layer.Digest()).String()] = layer
		}
	}
	return m
}

// SmallIndex returns an image for amd64 and arm64 whose bytes follow from seed.
func SmallIndex(seed string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"amd64", "arm64"} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        Image(arch, nil, Tar(Member{Name: "about", Content: seed + " for " + arch + "\n"})),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	return index
}

func (u *Upstream) serveRegistry(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimPrefix(r.URL.Path, "/v2/")
	if repository, id, ok := strings.Cut(path, "/manifests/"); ok {
		if m, ok := u.manifest(repository, id); ok {
			w.Header().Set("Content-Type", string(m.mediaType))
			w.Header().Set("Content-Length", strconv.Itoa(len(m.raw)))
			w.Header().Set("Docker-Content-Digest", m.digest.String())
			w.Write(m.raw)
			return
		}
	}
	_, digest, _ := strings.Cut(path, "/blobs/")
	u.mu.Lock()
	blob := u.blobs[digest]
	u.mu.Unlock()
	if blob != nil {
		content := must(blob.Compressed())
		defer content.Close()
		w.Header().Set("Content-Length", strconv.FormatInt(must(blob.Size()), 10))
		io.Copy(w, content)
	} else if path != "" {
		http.NotFound(w, r)
	}
}

func (u *Upstream) manifest(repository, id string) (manifest, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !strings.HasPrefix(id, "sha256:") {
		id = repository + ":" + id
		if _, ok := u.manifests[id]; !ok && !strings.Contains(id, "missing") {
			u.manifests[id] = u.store(SmallIndex(id))
		}
	}
	m, ok := u.manifests[id]
	return m, ok
}
