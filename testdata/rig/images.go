package rig

import (
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

// Base returns the OS as an image.
func (r *Rig) Base() (v1.Image, error) {
	images, err := readLayout(r.BaseImage)
	if err != nil {
		return nil, err
	}
	for _, image := range images {
		return image, nil
	}
	return nil, fmt.Errorf("%s holds no image", r.BaseImage)
}

// Containers returns the container images by reference.
func (r *Rig) Containers() (map[string]v1.Image, error) {
	return readLayout(r.places.stages["containers"])
}

func readLayout(dir string) (map[string]v1.Image, error) {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	images := map[string]v1.Image{}
	for _, entry := range manifest.Manifests {
		if images[entry.Annotations[refAnnotation]], err = index.Image(entry.Digest); err != nil {
			return nil, err
		}
	}
	return images, nil
}
