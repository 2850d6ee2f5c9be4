package build

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/ocilayer"
	"github.com/imgforge/imgforge/layers/internal/rpm/rpmdb"
	"github.com/imgforge/imgforge/layers/registry"
)

// maxWriters is how many layers are written at once. It bounds memory, as each of them holds a decompressor's window.
const maxWriters = 3

// maxStoredLayers is the most layers that podman can pull: the limit of containers-storage and
// of the kernel's overlayfs. ostree merges the layers itself, and has no limit.
const maxStoredLayers = 500

// writeImage writes an OCI layout of the base's layers and the tree's. It returns the manifest's digest and the added layers.
func (j *job) writeImage(ctx context.Context, c *contents) (digest string, written []imagerecord.Layer, err error) {
	if labels := c.base.config.Config.Labels; labels["ostree.bootable"] == "" && labels["containers.bootc"] == "" {
		j.warnings.Add(diag.Warnf(j.Spec.OS.Image.Pos, "not-bootable",
			"the base image has neither the label ostree.bootable nor containers.bootc, so ostree will not deploy %s", j.name))
	}
	if err := j.addDatabase(c); err != nil {
		return "", nil, err
	}
	added := slices.DeleteFunc(slices.Clone(c.tree.Layers), (*filetree.Layer).Empty)
	if inBase := len(c.base.image.Layers); inBase+len(added) > maxStoredLayers {
		j.warnings.Add(diag.Warnf(j.Spec.OS.Image.Pos, "too-many-layers",
			"%s has %d layers, %d of them the base's, and podman cannot pull an image of more than %d",
			j.name, inBase+len(added), inBase, maxStoredLayers).WithHint("merge some of the role's layer files"))
	}
	written = make([]imagerecord.Layer, len(added))
	built := j.output.builtLayers()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0)+1, maxWriters))
	for i, layer := range added {
		group.Go(func() (err error) {
			written[i], err = j.writeLayer(ctx, layer, built)
			return err
		})
	}
	group.Go(func() error { return j.copyBlobs(ctx, j.name, c.base.image.Layers) })
	if err := group.Wait(); err != nil {
		return "", nil, err
	}
	digest, err = j.writeManifest(c.base, written)
	return digest, written, err
}

// addDatabase records the packages in a copy of the base's RPM database.
func (j *job) addDatabase(c *contents) error {
	if len(c.packages) == 0 {
		return nil
	}
	var added []rpmdb.Added
	for _, p := range c.packages {
		added = append(added, rpmdb.Added{Header: p.Header, Place: p.place, ModTime: time.Unix(0, 0)})
	}
	local := filepath.Join(j.stage.scratch, "rpmdb.sqlite")
	err := rpmdb.Write(local, c.base.RPMDB(), added)
	if err != nil {
		return err
	}
	e, ok := c.base.Database()
	if !ok {
		e = filetree.Entry{Path: "/usr/share/rpm/rpmdb.sqlite", Mode: 0o644}
	}
	if e.Digest, e.Size, err = j.output.stamps.Digest(local); err != nil {
		return err
	}
	c.tree.Add(databaseLayer, filetree.File("the RPM database", diag.Pos{}, filetree.Update, e, local))
	return c.tree.Err()
}

// builtLayers returns the layers of every role's last image, by their inputs.
func (o *Output) builtLayers() map[string]imagerecord.Layer {
	built := map[string]imagerecord.Layer{}
	entries, _ := os.ReadDir(o.dir)
	for _, e := range entries {
		if role, ok := strings.CutSuffix(e.Name(), ".oci"); ok {
			record, _ := imagerecord.Read(o.outDir, role)
			for _, layer := range record.Artifacts[imagerecord.OCI].Layers {
				built[layer.Inputs] = layer
			}
		}
	}
	return built
}

// writeLayer adds a layer's blob to the image. It reuses a blob that was built from the same inputs, if there is one.
func (j *job) writeLayer(
	ctx context.Context, layer *filetree.Layer, built map[string]imagerecord.Layer,
) (imagerecord.Layer, error) {
	inputs := fmt.Sprintf("%d-%s", imagerecord.Recipe, layer.Fingerprint())
	if last, ok := built[inputs]; ok && j.stage.share(blobName(j.name, last.Digest), last.Digest.Hex) {
		last.Name = layer.Name
		return last, nil
	}
	level := ocilayer.Compressed
	if layer.Name == imagesLayer {
		level = ocilayer.Stored
	}
	var blob ocilayer.Blob
	temp, err := j.stage.temp(func(f *os.File) (err error) {
		blob, err = ocilayer.Write(ctx, f, layer, level)
		return err
	})
	if err != nil {
		return imagerecord.Layer{}, err
	}
	written := imagerecord.Layer{Name: layer.Name, Inputs: inputs, Digest: blob.Digest, DiffID: blob.DiffID, Size: blob.Size}
	return written, j.stage.add(blobName(j.name, blob.Digest), blob.Digest.Hex, temp, os.Rename)
}

func blobName(layout string, digest v1.Hash) string { return layout + "/blobs/sha256/" + digest.Hex }

func (j *job) copyBlobs(ctx context.Context, layout string, blobs []registry.Blob) error {
	for _, blob := range blobs {
		if err := j.stage.copy(ctx, blobName(layout, blob.Digest), blob.Digest.Hex, blob.Path); err != nil {
			return err
		}
	}
	return nil
}

// ociTypes maps Docker's media types to OCI's, for a base that has a Docker manifest. The layers' bytes are the same in both.
var ociTypes = map[types.MediaType]types.MediaType{types.DockerLayer: types.OCILayer,
	types.DockerUncompressedLayer: types.OCIUncompressedLayer}

// writeManifest writes the image's config, manifest and index, and returns the manifest's digest.
// The image keeps the base's layers in their order, and the base's labels and creation time.
func (j *job) writeManifest(b base, added []imagerecord.Layer) (digest string, err error) {
	config := b.config.DeepCopy()
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Annotations: map[string]string{}}
	maps.Copy(manifest.Annotations, b.manifest.Annotations)
	manifest.Annotations["org.opencontainers.image.base.digest"] = b.image.Manifest.Digest.String()
	if reference := j.Lock.OS.Image.Reference; !registry.IsLayout(reference) {
		manifest.Annotations["org.opencontainers.image.base.name"] = reference
	}
	for _, layer := range b.manifest.Layers {
		layer.MediaType = cmp.Or(ociTypes[layer.MediaType], layer.MediaType)
		manifest.Layers = append(manifest.Layers, layer)
	}
	for _, layer := range added {
		manifest.Layers = append(manifest.Layers,
			v1.Descriptor{MediaType: types.OCILayer, Digest: layer.Digest, Size: layer.Size})
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.DiffID)
		if len(b.config.History) > 0 { // a history must cover every layer or none
			config.History = append(config.History, v1.History{Created: config.Created, CreatedBy: "imgforge: " + layer.Name})
		}
	}
	if manifest.Config, err = j.writeJSONBlob(types.OCIConfigJSON, config); err != nil {
		return "", err
	}
	top, err := j.writeJSONBlob(manifest.MediaType, manifest)
	if err != nil {
		return "", err
	}
	top.Platform = config.Platform()
	return top.Digest.String(), j.writeIndex(j.name, top)
}

func (j *job) writeJSONBlob(mediaType types.MediaType, value any) (v1.Descriptor, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return v1.Descriptor{}, err
	}
	digest := v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(text))}
	descriptor := v1.Descriptor{MediaType: mediaType, Digest: digest, Size: int64(len(text))}
	return descriptor, j.stage.writeBytes(blobName(j.name, digest), text)
}

// writeIndex makes a folder of blobs an OCI layout of one image.
func (j *job) writeIndex(layout string, top v1.Descriptor) error {
	top.Annotations = map[string]string{"org.opencontainers.image.ref.name": "latest"}
	text, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{top}})
	if err != nil {
		return err
	}
	if err := j.stage.writeBytes(layout+"/index.json", text); err != nil {
		return err
	}
	return j.stage.writeBytes(layout+"/oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`))
}
