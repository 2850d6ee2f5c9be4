package lab

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/imgforge/imgforge/testdata/rig"
)

// overlay is added to every image's /usr. It stands in for what a container lacks of a machine.
//
//go:embed overlay
var overlay embed.FS

// Image is a role's image, unpacked. Nodes share it, and never change it.
type Image struct {
	root     string
	digest   v1.Hash   // of its manifest
	layers   []v1.Hash // their digests
	ignition string    // the program, which a real node has in its initramfs
}

// Unpack unpacks the OCI layout that `imgforge build` made into a new folder, much as ostree would deploy it.
func Unpack(r *rig.Rig, ociLayout, root string) (*Image, error) {
	source, err := imageOf(ociLayout)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ociLayout, err)
	}
	return UnpackImage(r, source, root)
}

// UnpackImage is Unpack for any image, such as the rig's stock one.
func UnpackImage(r *rig.Rig, source v1.Image, root string) (image *Image, err error) {
	image = &Image{root: root, ignition: r.Ignition}
	if image.digest, err = source.Digest(); err != nil {
		return nil, err
	}
	layers, err := source.Layers()
	if err = errors.Join(err, os.MkdirAll(root, 0o755)); err != nil {
		return nil, err
	}
	for _, layer := range layers {
		digest, err := layer.Digest()
		if err = errors.Join(err, extract(layer, root)); err != nil {
			return nil, fmt.Errorf("unpack the layer %s: %w", digest, err)
		}
		image.layers = append(image.layers, digest)
	}
	usr, err := fs.Sub(overlay, "overlay")
	if err != nil {
		return nil, err
	}
	_, err = output(exec.Command("cp", "--archive", "--link", "--no-target-directory", root+"/etc", root+"/usr/etc"))
	err = errors.Join(err, os.Remove(root+"/usr/bin/ostree"), os.CopyFS(root+"/usr", usr),
		os.Chmod(root+"/usr/bin/ostree", 0o755), os.Chmod(root+"/usr/lib/lab/bin/runc", 0o755),
		os.Remove(root+"/usr/lib/systemd/system-generators/rig-boot-generator"), // there is no /boot to mount
		os.Remove(root+"/usr/lib/systemd/system-generators/zram-generator"))     // swap would be the host's
	return image, err
}

func imageOf(ociLayout string) (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(ociLayout)
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	return index.Image(manifest.Manifests[0].Digest)
}

func extract(layer v1.Layer, root string) error {
	contents, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer contents.Close()
	tar := exec.Command("tar", "--extract", "--numeric-owner", "--keep-directory-symlink", "--directory", root)
	tar.Stdin = contents
	_, err = output(tar)
	return err
}
