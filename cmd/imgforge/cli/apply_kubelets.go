package cli

import (
	"context"
	"io"

	"github.com/imgforge/imgforge/cluster/rollout"
)

// verifyKubelets is the second round of an apply that has given the kubelets their certificates: it has the API servers verify
// them. The first round's plan has announced that, so it does not ask again. It returns the nodes of both rounds.
func (a *app) verifyKubelets(ctx context.Context, f applyFlags, first rollout.Rollout, stdin io.Reader) (rollout.Rollout, error) {
	masters := first.AwaitingKubelets()
	if len(masters) == 0 {
		return first, nil
	}
	second, err := rollout.Plan(ctx, &f.client, masters, true)
	if err != nil {
		return first, err
	}
	f.yes = true
	return append(first, second...), a.confirmAndRun(ctx, f, second, rollout.Options{}, stdin)
}
