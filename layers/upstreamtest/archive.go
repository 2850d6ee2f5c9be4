package upstreamtest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
)

// DeleteImage takes an image out of the registry, as Fedora does with a release's after three months.
func (u *Upstream) DeleteImage(image v1.Image) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.manifests, must(image.Digest()).String())
	for _, layer := range blobsOf(image) {
		delete(u.blobs, must(layer.Digest()).String())
	}
}

func blobsOf(image v1.Image) []v1.Layer {
	return append(must(image.Layers()), must(partial.ConfigLayer(image)))
}

// PublishArchive puts an OCI archive in a release's folder, with a meta.json as
// coreos-assembler writes it. manifest is the digest that meta.json claims for
// the image in the archive.
func (u *Upstream) PublishArchive(version string, archive []byte, manifest v1.Hash) {
	folder := fmt.Sprintf("%s/prod/streams/stable/builds/%s/%s/", builds, version, u.Arch)
	name := fmt.Sprintf("fedora-coreos-%s-ostree.%s", version, u.Arch)
	u.Publish(folder+name+".ociarchive", archive)
	u.Publish(folder+"meta.json", must(json.Marshal(object{"buildid": version, "images": object{
		"ostree": object{"path": name + ".ociarchive",
			"sha256": fmt.Sprintf("%x", sha256.Sum256(archive)), "size": len(archive)},
		"oci-manifest": object{"path": name + "-manifest.json", "sha256": manifest.Hex},
	}})))
}

// Archive returns an image as an OCI archive.
func Archive(image v1.Image) []byte {
	var members []Member
	for _, layer := range blobsOf(image) {
		content := must(layer.Compressed())
		members = append(members,
			Member{Name: "blobs/sha256/" + must(layer.Digest()).Hex, Content: string(must(io.ReadAll(content)))})
		content.Close()
	}
	index := v1.IndexManifest{SchemaVersion: 2, Manifests: []v1.Descriptor{*must(partial.Descriptor(image))}}
	return Tar(append(members,
		Member{Name: "blobs/sha256/" + must(image.Digest()).Hex, Content: string(must(image.RawManifest()))},
		Member{Name: "index.json", Content: string(must(json.Marshal(index)))},
		Member{Name: "oci-layout", Content: `{"imageLayoutVersion":"1.0.0"}`})...)
}
