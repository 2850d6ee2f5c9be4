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
	ignition string // the program, which a real node has in its initramfs
}

// Unpack unpacks the OCI layout that `imgforge build` made into a new folder, much as ostree would deploy it.
func Unpack(r *rig.Rig, ociLayout, root string) (*Image, error) {
	layers, err := layersOf(ociLayout)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ociLayout, err)
	}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return nil, err
	}
	for _, layer := range layers {
		if err := extract(layer, root); err != nil {
			return nil, fmt.Errorf("unpack %s: %w", ociLayout, err)
		}
	}
	usr, err := fs.Sub(overlay, "overlay")
	if err != nil {
		return nil, err
	}
	_, err = output(exec.Command("cp", "--archive", "--link", "--no-target-directory", root+"/etc", root+"/usr/etc"))
	err = errors.Join(err, os.CopyFS(root+"/usr", usr), os.Chmod(root+"/usr/lib/lab/bin/runc", 0o755),
		os.Remove(root+"/usr/lib/systemd/system-generators/rig-boot-generator"), // there is no /boot to mount
		os.Remove(root+"/usr/lib/systemd/system-generators/zram-generator"))     // swap would be the host's
	return &Image{root, r.Ignition}, err
}

func layersOf(ociLayout string) ([]v1.Layer, error) {
	index, err := layout.ImageIndexFromPath(ociLayout)
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	image, err := index.Image(manifest.Manifests[0].Digest)
	if err != nil {
		return nil, err
	}
	return image.Layers()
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
