package media

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgforge/imgforge/internal/fileinfo"
	"github.com/imgforge/imgforge/layers/build"
	"github.com/imgforge/imgforge/layers/imagerecord"
)

// growDisk lengthens the stock disk so that an image fits on it. What stays unused is a hole in the file.
func (j *job) growDisk(ctx context.Context, disk string, image build.Result) error {
	size, err := fileinfo.Size(disk)
	if err != nil {
		return err
	}
	record, err := imagerecord.Read(j.OutDir, image.Role)
	if err != nil {
		return err
	}
	room, err := spaceFor(ctx, image, len(record.Artifacts[imagerecord.OCI].Layers), !j.images.Spec.OS.Image.IsSet())
	if err != nil {
		return err
	}
	return os.Truncate(disk, roundUp(size+room+256*mebibyte, mebibyte))
}

// spaceFor returns the most that deploying an image can add to the stock disk. The last ownLayers of the image are the
// role's, and the others are the base.
//
// ostree may store a file twice: as the layer has it, and again with its SELinux label. If the base is the release's
// own, its labelled files are on the disk already. It still counts once, because ostree imports it again unless the disk
// knows its layers by the same digests.
func spaceFor(ctx context.Context, image build.Result, ownLayers int, stockBase bool) (room int64, err error) {
	blobs := filepath.Join(image.Path, "blobs", "sha256")
	text, err := os.ReadFile(filepath.Join(blobs, digestHex(image.Digest)))
	if err != nil {
		return 0, err
	}
	var manifest v1.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return 0, err
	}
	for i, layer := range manifest.Layers {
		unpacked, err := unpack(ctx, io.Discard, filepath.Join(blobs, layer.Digest.Hex))
		if err != nil {
			return 0, err
		}
		room += unpacked
		if !stockBase || i >= len(manifest.Layers)-ownLayers {
			room += unpacked
		}
	}
	return room, nil
}
