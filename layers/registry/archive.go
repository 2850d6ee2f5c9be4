package registry

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// LoadArchive copies one image from an OCI archive, which is a layout in a tar
// file, into the cache. It takes only the manifest of that digest and the blobs
// that it names, so the archive itself need not be trusted. name is for messages.
func (p *Puller) LoadArchive(ctx context.Context, file, name, manifest string) error {
	hex := strings.TrimPrefix(manifest, "sha256:")
	if err := p.loadBlobs(ctx, file, name, hex); err != nil {
		return err
	}
	return p.loadBlobs(ctx, file, name, Digests(p.Client.Cache, Pin{manifest, manifest})...)
}

// loadBlobs copies the blobs with those digests from the archive, unless the cache has them.
func (p *Puller) loadBlobs(ctx context.Context, file, name string, digests ...string) error {
	missing := map[string]bool{}
	for _, digest := range digests {
		if _, cached := p.Client.Lookup(digest); !cached {
			missing[digest] = true
		}
	}
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	for archive := tar.NewReader(f); len(missing) > 0; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return badImage("%s lacks the blob sha256:%s", name, slices.Min(slices.Collect(maps.Keys(missing))))
		} else if err != nil {
			return badImage("%s is not an OCI archive: %v", name, err)
		}
		digest, isBlob := strings.CutPrefix(path.Clean(header.Name), "blobs/sha256/")
		if !isBlob || !missing[digest] {
			continue
		}
		if _, err := p.Client.Add(ctx, "a blob of "+name, digest, archive); err != nil {
			return err
		}
		delete(missing, digest)
	}
	return nil
}
