// Package registry brings container images into the download cache from registries, their mirrors and OCI layouts
// on disk, and pushes built images. It finds logins where podman and docker keep them.
//
// This package is for imgforge's own commands, and may change in any release.
package registry

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fetch"
)

// Blob is a verified file in the cache.
type Blob struct {
	v1.Descriptor
	Path string
}

// Image is one architecture of an image, with its bytes exactly as published.
type Image struct {
	Index    *Blob // nil if the reference names a manifest
	Manifest Blob
	Config   Blob
	Layers   []Blob
}

// Blobs returns every part of the image.
func (i *Image) Blobs() []Blob {
	blobs := append([]Blob{i.Manifest, i.Config}, i.Layers...)
	if i.Index != nil {
		blobs = append(blobs, *i.Index)
	}
	return blobs
}

// Pin identifies one architecture of an image by digest.
type Pin struct {
	Digest   string // what the reference named: an index or a manifest
	Manifest string
}

// Puller fetches images.
type Puller struct {
	Client *fetch.Client
	// Mirrors maps a registry to the mirrors to ask in its place. A registry that has mirrors is never asked itself.
	Mirrors map[string][]string
	// Login, if set, returns a repository's login, or an empty user. It goes before those of podman and docker.
	Login func(ctx context.Context, repository string) (user, password string, err error)
	// Dir is where the paths of oci: references start.
	Dir string
	// Arch is amd64 or arm64.
	Arch string

	logins sync.Map // from a repository's name to its *loginTransport
}

// imageSource is where an image comes from: a registry's repository, or an OCI layout on disk.
type imageSource interface {
	// resolve returns the digest that the reference names now.
	resolve(ctx context.Context) (v1.Hash, error)
	// get returns a blob's path in the cache. Its size may be unknown.
	get(ctx context.Context, blob v1.Descriptor, isManifest bool) (string, error)
}

func (p *Puller) source(reference string) (imageSource, error) {
	if IsLayout(reference) {
		return p.layout(reference), nil
	}
	return p.repository(reference)
}

// Resolve pins what reference names now.
func (p *Puller) Resolve(ctx context.Context, reference string) (Pin, error) {
	from, err := p.source(reference)
	if err != nil {
		return Pin{}, err
	}
	digest, err := from.resolve(ctx)
	if err != nil {
		return Pin{}, err
	}
	top, content, err := readManifest(ctx, from, reference, digest.String())
	if err != nil {
		return Pin{}, err
	}
	pin := Pin{digest.String(), digest.String()}
	if top.MediaType.IsIndex() {
		if pin.Manifest, err = p.choose(reference, content.Manifests); err != nil {
			return Pin{}, err
		}
	}
	image, err := pullMetadata(ctx, from, reference, pin)
	if err != nil {
		return Pin{}, err
	}
	return pin, p.checkArch(reference, image.Config)
}

// Pull returns a pinned image with all its layers.
func (p *Puller) Pull(ctx context.Context, reference string, pin Pin) (*Image, error) {
	from, err := p.source(reference)
	if err != nil {
		return nil, err
	}
	image, err := pullMetadata(ctx, from, reference, pin)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetch.Parallel)
	for i := range image.Layers {
		group.Go(func() (err error) {
			image.Layers[i].Path, err = from.get(ctx, image.Layers[i].Descriptor, false)
			return err
		})
	}
	return image, group.Wait()
}

// Digests returns the sha256 of each part of a pinned image. The config and the layers are included only if
// the cache has the manifest.
func Digests(cache *fetch.Cache, pin Pin) []string {
	manifest := strings.TrimPrefix(pin.Manifest, "sha256:")
	digests := []string{strings.TrimPrefix(pin.Digest, "sha256:"), manifest}
	if path, ok := cache.Lookup(manifest); ok {
		if _, content, err := loadManifest(path, pin.Manifest); err == nil {
			for _, blob := range append(content.Layers, content.Config) {
				digests = append(digests, blob.Digest.Hex)
			}
		}
	}
	return digests
}

// pullMetadata fetches all of an image but its layers.
func pullMetadata(ctx context.Context, from imageSource, reference string, pin Pin) (*Image, error) {
	image := &Image{}
	if pin.Digest != pin.Manifest {
		index, _, err := readManifest(ctx, from, reference, pin.Digest)
		if err != nil {
			return nil, err
		}
		image.Index = &index
	}
	manifest, content, err := readManifest(ctx, from, reference, pin.Manifest)
	if err != nil {
		return nil, err
	}
	if !manifest.MediaType.IsImage() || content.Config.Size > fetch.MaxDocument {
		return nil, badImage("%s is not a container image: its manifest is a %s", reference, manifest.MediaType)
	}
	image.Manifest, image.Config.Descriptor = manifest, content.Config
	for _, layer := range content.Layers {
		image.Layers = append(image.Layers, Blob{Descriptor: layer})
	}
	image.Config.Path, err = from.get(ctx, content.Config, false)
	return image, err
}

// manifestJSON is the content of a manifest or of an index.
type manifestJSON struct {
	MediaType types.MediaType `json:"mediaType"`
	Manifests []v1.Descriptor `json:"manifests"`
	Config    v1.Descriptor   `json:"config"`
	Layers    []v1.Descriptor `json:"layers"`
}

func readManifest(ctx context.Context, from imageSource, reference, digest string) (Blob, manifestJSON, error) {
	hash, err := v1.NewHash(digest)
	if err != nil {
		return Blob{}, manifestJSON{}, badImage("%s: %v", reference, err)
	}
	path, err := from.get(ctx, v1.Descriptor{Digest: hash}, true)
	if err != nil {
		return Blob{}, manifestJSON{}, err
	}
	blob, content, err := loadManifest(path, reference)
	blob.Digest = hash
	return blob, content, err
}

func loadManifest(path, reference string) (Blob, manifestJSON, error) {
	var content manifestJSON
	data, err := os.ReadFile(path)
	if err != nil {
		return Blob{}, content, err
	}
	if err := json.Unmarshal(data, &content); err != nil {
		return Blob{}, content, badImage("the manifest of %s is damaged: %v", reference, err)
	}
	// OCI lets a manifest leave its type out.
	switch {
	case content.MediaType != "":
	case content.Manifests != nil:
		content.MediaType = types.OCIImageIndex
	case content.Config.Digest.Hex != "":
		content.MediaType = types.OCIManifestSchema1
	default:
		content.MediaType = types.DockerManifestSchema1
	}
	return Blob{v1.Descriptor{MediaType: content.MediaType, Size: int64(len(data))}, path}, content, nil
}

// choose returns the digest of an index's manifest for the puller's architecture. It prefers the baseline build,
// as a variant may need a newer processor.
func (p *Puller) choose(reference string, manifests []v1.Descriptor) (string, error) {
	var offered []string
	variant := ""
	for _, m := range manifests {
		switch platform := m.Platform; {
		case platform == nil || platform.OS == "unknown":
		case platform.OS != "linux" || platform.Architecture != p.Arch:
			offered = append(offered, platform.String())
		case platform.Variant == "" || platform.Variant == "v1" || platform.Variant == "v8":
			return m.Digest.String(), nil
		case variant == "":
			variant = m.Digest.String()
		}
	}
	if variant != "" {
		return variant, nil
	}
	if len(manifests) == 1 && manifests[0].Platform == nil {
		return manifests[0].Digest.String(), nil
	}
	return "", badImage("%s has no build for linux/%s, only for: %s", reference, p.Arch, strings.Join(offered, ", "))
}

func (p *Puller) checkArch(reference string, blob Blob) error {
	f, err := os.Open(blob.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	config, err := v1.ParseConfigFile(f)
	if err != nil {
		return badImage("the config of %s is damaged: %v", reference, err)
	}
	if config.Architecture != p.Arch {
		return badImage("%s is built for %q, and the project for %s", reference, config.Architecture, p.Arch)
	}
	return nil
}

func badImage(format string, args ...any) error {
	return diag.Errorf(diag.Pos{}, "bad-image", format, args...).Err()
}
