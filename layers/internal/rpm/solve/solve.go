// Package solve chooses the packages to add to a base system whose own packages
// can be neither replaced nor removed.
//
// Dependencies become clauses over packages, as they do in dnf's libsolv. Weak
// dependencies are ignored. The same problem always has the same answer.
package solve

import (
	"cmp"
	"context"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// Repo is a source of packages.
type Repo struct {
	Name string
	// Priority ranks repositories ahead of versions, as in dnf. Lower wins.
	Priority int
	// Fallback marks an archive of older builds. It is loaded only if the other repositories have no
	// solution, if the base rules out their newest build of a package, or if they lack a preferred build.
	Fallback bool
	// Load returns the packages. Solve calls it at most once, and does not change them.
	Load func() ([]*rpm.Package, error)
	// FindFiles, if not nil, maps each path to the Checksum.Hex of the packages that hold it.
	// Solve calls it for required paths that the loaded packages do not list.
	FindFiles func(paths []string) (map[string][]string, error)
}

// Request asks for a package by its name or, if none has that name, by what it provides.
type Request struct {
	Dep rpm.Dep
	At  diag.Pos
}

// Problem is what to add, to what, and from where.
type Problem struct {
	Arch     string
	Base     []*rpm.Package
	Repos    []Repo
	Requests []Request
	Prefer   []string // NEVRAs to choose over newer builds, where they fit
	// Unavailable, if not nil, is told of each Fallback repository that could not be
	// read. The search goes on without it.
	Unavailable func(repo string, err error)
}

// Choice is a package to add.
type Choice struct {
	*rpm.Package
	Repo     string
	Requests []int // the indexes of the requests that need it, ascending; never empty
}

// Solve returns the packages to add, sorted by name. If there is no solution,
// its diag.List has the chain of requirements that rules one out.
func Solve(ctx context.Context, p Problem) ([]Choice, error) {
	pool := newPool(p)
	if len(p.Requests) == 0 {
		return nil, nil
	}
	if _, err := pool.load(false); err != nil {
		return nil, err
	}
	for {
		s := newSearch(ctx, pool, p.Requests)
		failed, err := s.run()
		if err != nil {
			return nil, err
		}
		grown, err := pool.findFiles()
		if err == nil && !grown && (failed != nil || s.wantsFallback()) {
			grown, err = pool.load(true)
		}
		switch {
		case cmp.Or(err, ctx.Err()) != nil:
			return nil, cmp.Or(err, ctx.Err())
		case grown:
		case failed != nil:
			return nil, explainAll(ctx, pool, p.Requests, failed)
		default:
			return s.choices(), nil
		}
	}
}

// wantsFallback reports whether older builds could make the solution better.
func (s *search) wantsFallback() bool {
	return slices.ContainsFunc(s.chosen, func(c *candidate) bool {
		return !c.preferred && (s.heldBack[c.Name] || s.pool.lacksPreferred(c.Name))
	})
}

// choices returns the chosen packages, each with the requests that need it. A package that is
// needed only because two others are both installed belongs to the later request.
func (s *search) choices() []Choice {
	neededBy := map[*candidate][]int{}
	for i, request := range s.requests {
		mine := map[*candidate]bool{}
		take := func(cl *clause) (grew bool) {
			if c := cl.satisfier(s.isChosen); c != nil && !mine[c] {
				mine[c], neededBy[c], grew = true, append(neededBy[c], i), true
			}
			return grew
		}
		applies := func(cl *clause) bool {
			return slices.ContainsFunc(cl.when, func(c *candidate) bool { return mine[c] }) &&
				!slices.ContainsFunc(cl.when, func(c *candidate) bool { return neededBy[c] == nil })
		}
		for grew := true; grew; {
			grew = false
			for cl := range s.active {
				if (slices.Contains(request, cl) && len(cl.when) == 0 || applies(cl)) && take(cl) {
					grew = true
				}
			}
			for _, cl := range request {
				grew = s.isViolated(cl, func(c *candidate) bool { return neededBy[c] != nil }) && take(cl) || grew
			}
		}
	}
	var choices []Choice
	for c, requests := range neededBy {
		choices = append(choices, Choice{c.Package, c.repo.Name, requests})
	}
	slices.SortFunc(choices, func(a, b Choice) int { return cmp.Compare(a.Name, b.Name) })
	return choices
}
