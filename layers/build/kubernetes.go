package build

import (
	"io/fs"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// kubernetesSettings returns what a Kubernetes role's artifact needs, whatever its layers are.
func (j *job) kubernetesSettings(tree *filetree.Tree) (sources []*filetree.Source) {
	if !j.Role.Kubernetes {
		return nil
	}
	// CRI-O's settings name this folder, and it exits if the folder is missing.
	if !tree.Has(filetree.CNIDir) {
		folder := filetree.Entry{Path: filetree.CNIDir, Mode: fs.ModeDir | 0o755}
		sources = append(sources, &filetree.Source{Name: "imgforge", Entries: []filetree.Entry{folder}})
	}
	// This file turns off swap on zram. A node's config has it too, but an upgrade boots the new image
	// before `apply` brings the new config, so the image must not depend on the config for it.
	hasSwap := tree.InBase(layers.ZramDefaults) && !tree.Has(layers.ZramConfig) && !layers.ConfiguresZram(j.layerDefinitions())
	if hasSwap && j.Format != imagerecord.Extension {
		sources = append(sources, filetree.Generated(layers.ZramConfig, 0o644, layers.NoZram))
	}
	return sources
}
