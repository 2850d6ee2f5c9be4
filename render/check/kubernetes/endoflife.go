package kubernetes

import (
	"cmp"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/check/model"
)

// CheckEndOfLife warns of a Kubernetes that gets no more fixes.
func CheckEndOfLife(n *model.Node) {
	if !n.IsKubernetes() {
		return
	}
	version := n.Project.Kubernetes.Version
	end := version.Value.Release().EndOfLife
	if version.Value.Minor > profiles.NewestMinor || n.Now.Before(end) {
		return
	}
	at := cmp.Or(version.Pos, diag.Pos{File: profiles.ClusterFileName})
	n.Report(diag.Warnf(at, "end-of-life", "Kubernetes 1.%d reached its end of life on %s, and gets no more security fixes",
		version.Value.Minor, end.Format(time.DateOnly)).
		WithHint("raise kubernetes.version; a running cluster can go only to the next minor, 1.%d", version.Value.Minor+1),
		kubeletUnit)
}
