package registry

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgforge/imgforge/internal/fetch"
)

// IsLayout reports whether reference is oci:PATH or oci:PATH:NAME.
func IsLayout(reference string) bool { return strings.HasPrefix(reference, "oci:") }

// layoutSource is an OCI layout on disk.
type layoutSource struct {
	puller    *Puller
	reference string
	dir, name string
}

func (p *Puller) layout(reference string) *layoutSource {
	dir, name, _ := strings.Cut(strings.TrimPrefix(reference, "oci:"), ":")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(p.Dir, dir)
	}
	return &layoutSource{p, reference, dir, name}
}

// LayoutDigest returns what an oci: reference names now, without using the cache.
func (p *Puller) LayoutDigest(ctx context.Context, reference string) (string, error) {
	digest, err := p.layout(reference).resolve(ctx)
	return digest.String(), err
}

func (l *layoutSource) resolve(context.Context) (v1.Hash, error) {
	_, index, err := loadManifest(filepath.Join(l.dir, "index.json"), l.reference)
	if errors.Is(err, fs.ErrNotExist) {
		return v1.Hash{}, badImage("%s is not an OCI layout: there is no index.json in %s", l.reference, l.dir)
	} else if err != nil {
		return v1.Hash{}, err
	}
	var matches []v1.Descriptor
	var names []string
	for _, m := range index.Manifests {
		name := m.Annotations["org.opencontainers.image.ref.name"]
		names = append(names, name)
		if (l.name == "" || l.name == name) && (m.Platform == nil || m.Platform.Architecture == l.puller.Arch) {
			matches = append(matches, m)
		}
	}
	if len(matches) != 1 {
		return v1.Hash{}, badImage("%s matches %d images for %s; write oci:PATH:NAME with one of %q",
			l.reference, len(matches), l.puller.Arch, names)
	}
	return matches[0].Digest, nil
}

func (l *layoutSource) get(ctx context.Context, blob v1.Descriptor, _ bool) (string, error) {
	if path, ok := l.puller.Client.Lookup(blob.Digest.Hex); ok {
		return path, nil
	}
	if !fetch.IsSHA256(blob.Digest.Hex) {
		return "", badImage("%s names a blob by %q, which is no sha256", l.reference, blob.Digest)
	}
	f, err := os.Open(filepath.Join(l.dir, "blobs", "sha256", blob.Digest.Hex))
	if errors.Is(err, fs.ErrNotExist) {
		return "", badImage("%s lacks its blob %s", l.reference, blob.Digest)
	} else if err != nil {
		return "", err
	}
	defer f.Close()
	return l.puller.Client.Add(ctx, f.Name(), blob.Digest.Hex, f)
}
