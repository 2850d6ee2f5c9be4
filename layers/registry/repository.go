package registry

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgforge/imgforge/internal/fetch"
)

var manifestTypes = strings.Join([]string{
	string(types.OCIImageIndex), string(types.OCIManifestSchema1),
	string(types.DockerManifestList), string(types.DockerManifestSchema2),
}, ", ")

// repository is an image in a registry, with the locations to fetch it from: the mirrors, or else the registry itself.
type repository struct {
	puller    *Puller
	reference string
	parsed    name.Reference
	locations []name.Repository
}

func (p *Puller) repository(reference string) (*repository, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return nil, badImage("%q is not an image reference", reference)
	}
	r := &repository{puller: p, reference: reference, parsed: parsed}
	host := parsed.Context().RegistryStr()
	if host == name.DefaultRegistry && p.Mirrors[host] == nil {
		host = "docker.io"
	}
	for _, mirror := range p.Mirrors[host] {
		var options []name.Option
		mirror, plain := strings.CutPrefix(strings.TrimPrefix(mirror, "https://"), "http://")
		if plain {
			options = append(options, name.Insecure)
		}
		mirrorHost, prefix, _ := strings.Cut(mirror, "/")
		registry, err := name.NewRegistry(mirrorHost, options...)
		if err != nil {
			return nil, badImage("a mirror of %s is not a registry's address", host)
		}
		r.locations = append(r.locations, registry.Repo(path.Join(prefix, parsed.Context().RepositoryStr())))
	}
	if r.locations == nil {
		r.locations = []name.Repository{parsed.Context()}
	}
	return r, nil
}

// sources returns the URL of a manifest or a blob at each location.
func (r *repository) sources(kind, id, accept string) fetch.Sources {
	return func(yield func(fetch.Source) bool) {
		for _, location := range r.locations {
			url := fmt.Sprintf("%s://%s/v2/%s/%s/%s",
				location.Scheme(), location.RegistryStr(), location.RepositoryStr(), kind, id)
			if !yield(fetch.Source{URL: url, Accept: accept, Transport: r.puller.login(location)}) {
				return
			}
		}
	}
}

func (r *repository) resolve(ctx context.Context) (v1.Hash, error) {
	if digest, ok := r.parsed.(name.Digest); ok {
		return v1.NewHash(digest.DigestStr())
	}
	data, err := r.puller.Client.Document(ctx,
		fetch.Document{Name: r.reference, Sources: r.sources("manifests", r.parsed.Identifier(), manifestTypes)})
	if err != nil {
		return v1.Hash{}, err
	}
	hash, _, err := v1.SHA256(bytes.NewReader(data))
	if err == nil {
		_, err = r.puller.Client.Add(ctx, r.reference, hash.Hex, bytes.NewReader(data))
	}
	return hash, err
}

func (r *repository) get(ctx context.Context, blob v1.Descriptor, isManifest bool) (string, error) {
	sources := r.sources("blobs", blob.Digest.String(), "")
	if isManifest {
		sources = r.sources("manifests", blob.Digest.String(), manifestTypes)
	}
	label := fmt.Sprintf("%s (%.12s)", path.Base(r.parsed.Context().RepositoryStr()), blob.Digest.Hex)
	return r.puller.Client.File(ctx, fetch.File{Name: label, SHA256: blob.Digest.Hex, Size: blob.Size, Sources: sources})
}
