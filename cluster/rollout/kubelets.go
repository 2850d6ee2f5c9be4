package rollout

import "github.com/imgforge/imgforge/cluster"

// AwaitingKubelets returns the masters whose API servers were kept from verifying the kubelets, if the rollout has changed any
// node since. Each kubelet may have its certificate by now, so they are worth a second plan.
func (r Rollout) AwaitingKubelets() (masters []*cluster.Target) {
	changed := false
	for _, n := range r {
		changed = changed || n.Status == Applied
		if n.AwaitsKubelets {
			masters = append(masters, n.target)
		}
	}
	if !changed {
		return nil
	}
	return masters
}
