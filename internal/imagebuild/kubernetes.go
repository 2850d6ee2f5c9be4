package imagebuild

import (
	"io/fs"

	"github.com/imgforge/imgforge/internal/filetree"
	"github.com/imgforge/imgforge/internal/imagerecord"
	"github.com/imgforge/imgforge/internal/layerfile"
)

// kubernetesSettings returns what a Kubernetes role's artifact needs, whatever its layers are.
func (j *job) kubernetesSettings(tree *filetree.Tree) (sources []*filetree.Source) {
	if !j.Role.Kubernetes {
		return nil
	}
	// CRI-O's settings name this folder, and it exits if the folder is missing.
	if !tree.Has(filetree.CNIDir) {
		sources = append(sources, &filetree.Source{Name: "imgforge", Entries: []filetree.Entry{{Path: filetree.CNIDir, Mode: fs.ModeDir | 0o755}}})
	}
	var layers []layerfile.Layer
	for _, layer := range j.plan.Layers {
		layers = append(layers, layer.Layer)
	}
	// A node's config has this file too. The image's is for a node whose config is older,
	// as an upgrade boots the new image before `apply` brings the new config.
	hasSwap := tree.InBase(layerfile.ZramDefaults) && !tree.Has(layerfile.ZramConfig) && !layerfile.ConfiguresZram(layers)
	if hasSwap && j.Format != imagerecord.Extension {
		sources = append(sources, filetree.Generated(layerfile.ZramConfig, 0o644, layerfile.NoZram))
	}
	return sources
}
