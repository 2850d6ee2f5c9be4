package cli

import (
	"context"

	"github.com/imgforge/imgforge/internal/progress"
)

// withProgress returns a context whose slow tasks are shown on standard error. Call it before a.stderr is handed to anything.
func (a *app) withProgress(ctx context.Context) context.Context {
	reporter, isSet := a.stderr.(*progress.Reporter)
	if !isSet {
		reporter = progress.New(a.stderr)
		a.stderr = reporter
	}
	return progress.With(ctx, reporter)
}
