package media

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgforge/imgforge/layers/build"
	"github.com/imgforge/imgforge/layers/imagerecord"
)

// makeRoom lengthens the stock disk for an image. What stays unused is a hole.
func (j *job) makeRoom(ctx context.Context, disk string, image build.Result) error {
	size, err := fileSize(disk)
	if err != nil {
		return err
	}
	record, err := imagerecord.Read(j.OutDir, image.Role)
	if err != nil {
		return err
	}
	room, err := roomFor(ctx, image, len(record.Artifacts[imagerecord.OCI].Layers), !j.spec.OS.Image.IsSet())
	if err != nil {
		return err
	}
	return os.Truncate(disk, roundUp(size+room+256*mebibyte, mebibyte))
}

// roomFor returns the most that deploying an image can add to the stock disk. Its
// last own layers are the role's. ostree may store a file twice: as the layer has
// it, and again with its SELinux label. The release's own base is on the disk with
// its labels already, but is imported once more unless the disk knows its layers by the same digests.
func roomFor(ctx context.Context, image build.Result, own int, stockBase bool) (room int64, err error) {
	blobs := filepath.Join(image.Path, "blobs", "sha256")
	text, err := os.ReadFile(filepath.Join(blobs, hex(image.Digest)))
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
		if !stockBase || i >= len(manifest.Layers)-own {
			room += unpacked
		}
	}
	return room, nil
}
