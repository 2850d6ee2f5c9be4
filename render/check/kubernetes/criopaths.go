package kubernetes

import (
	"path"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render/check/model"
)

// checkCRIOPaths finds the CNI folders that CRI-O would have to create in /usr as it starts.
func checkCRIOPaths(n *model.Node, files []*model.File) {
	if usesRuntime(n, layers.Containerd) {
		return
	}
	for _, name := range []string{"plugin_dirs", "plugin_dir", "network_dir"} {
		key, _ := lastKey(files, named("crio", "network", name))
		dirs := key.items
		if key.kind == "text" {
			dirs = []string{key.Text}
		}
		for _, dir := range dirs {
			if !path.IsAbs(dir) {
				continue
			}
			f := diag.Errorf(key.Pos, "runtime-config",
				"CRI-O does not start: its %s names %s, which the node lacks, and /usr is read-only", name, dir).
				WithHint("leave that folder out; plugins can go in /opt/cni/bin")
			// A config that is no role's brings CRI-O in a way of its own, which may bring the folder too.
			n.ReportMissing(n.HasOrMakes(dir), Doubt(!n.IsKubernetes(), f), key.file.Path, dir)
		}
	}
}
