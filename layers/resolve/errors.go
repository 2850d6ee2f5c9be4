package resolve

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fetch"
)

// inParallel runs fn for each index below n, even after an error, and joins the errors.
func inParallel(n int, fn func(i int) error) error {
	errs := make([]error, n)
	var group errgroup.Group
	group.SetLimit(fetch.Parallel)
	for i := range n {
		group.Go(func() error {
			errs[i] = fn(i)
			return nil
		})
	}
	_ = group.Wait()
	return joinErrors(errs...)
}

// joinErrors joins the findings about the project into one list. Any other error, such as a failure of the network,
// is returned alone.
func joinErrors(errs ...error) error {
	var all diag.List
	for _, err := range errs {
		if err := all.Collect(err); err != nil {
			return err
		}
	}
	return all.Sorted().Err()
}

// withPosition gives the position at to each finding in err that has none. It turns a "not found" from a server into such a
// finding too, because when locking the likely cause is a misspelt name.
func withPosition(err error, at diag.Pos) error {
	if fetch.IsNotFound(err) {
		oneLine := strings.Replace(strings.ReplaceAll(err.Error(), "\n  ", "; "), ";", ":", 1)
		return diag.Errorf(at, "not-found", "%s", oneLine).
			WithHint("check the name and the version, and that any mirror carries it").Err()
	}
	problems, ok := errors.AsType[diag.List](err)
	if !ok {
		return err
	}
	problems = slices.Clone(problems)
	for i := range problems {
		if problems[i].File == "" {
			problems[i].Pos = at
		}
	}
	return problems
}
