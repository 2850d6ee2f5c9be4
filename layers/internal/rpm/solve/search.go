package solve

import (
	"context"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
)

// search adds packages until no clause is violated. At a dead end it works out which chosen packages caused the
// failure. It then backtracks past the choices that had no part in it, and never tries that combination again.
type search struct {
	ctx      context.Context
	pool     *pool
	requests [][]*clause
	base     []*clause
	entailed map[*candidate][]*clause
	chosen   []*candidate
	in       map[*candidate]bool
	learned  map[*candidate][]*failure
	heldBack map[string]bool // the packages of which the base has ruled out a build, by name
	steps    int
}

// failure says why its culprits cannot all be installed: they violate a clause,
// and each package that would satisfy it fails in turn.
type failure struct {
	clause   *clause
	branches []*failure // one for each of clause.then
	culprits []*candidate
	byBase   bool
}

// maxSteps is far above what a distribution needs. Solving is NP-complete, so without a limit
// some dependencies could make it hang.
const maxSteps = 200_000

func newSearch(ctx context.Context, p *pool, requests []Request) *search {
	s := &search{
		ctx: ctx, pool: p, base: p.baseClauses(), entailed: map[*candidate][]*clause{},
		in: map[*candidate]bool{}, learned: map[*candidate][]*failure{}, heldBack: map[string]bool{},
	}
	for i, r := range requests {
		s.requests = append(s.requests, p.requestClauses(i, r.Dep))
	}
	return s
}

func (s *search) isChosen(c *candidate) bool { return s.in[c] }

func (s *search) isViolated(cl *clause, chosen func(*candidate) bool) bool {
	return !slices.ContainsFunc(cl.when, func(c *candidate) bool { return !chosen(c) }) && cl.satisfier(chosen) == nil
}

// active yields the clauses of the requests, the base and the chosen packages.
func (s *search) active(yield func(*clause) bool) {
	each := func(list []*clause) bool {
		return !slices.ContainsFunc(list, func(cl *clause) bool { return !yield(cl) })
	}
	for _, list := range s.requests {
		if !each(list) {
			return
		}
	}
	for _, c := range s.chosen {
		if !each(s.entailed[c]) {
			return
		}
	}
	each(s.base)
}

// urgency orders violated clauses, and the lowest is resolved first. A clause that leaves no
// choice comes before one that does, so that a choice can reuse the packages that are needed
// anyway. A request that is being updated comes before one that has a preferred build.
func urgency(cl *clause) int {
	switch {
	case len(cl.then) <= 1:
		return len(cl.then)
	case cl.cause.kind == requested && !cl.then[0].preferred:
		return 2
	case cl.cause.kind == requested:
		return 3
	case !slices.ContainsFunc(cl.then, func(c *candidate) bool { return c.Name != cl.then[0].Name }):
		return 4
	}
	return 5
}

func (s *search) mostUrgent() (urgent *clause) {
	for cl := range s.active {
		if s.isViolated(cl, s.isChosen) && (urgent == nil || urgency(cl) < urgency(urgent)) {
			urgent = cl
		}
	}
	return urgent
}

func (s *search) run() (*failure, error) {
	failed, err := s.extend()
	if failed == nil && err == nil {
		s.prune()
	}
	return failed, err
}

// extend completes the chosen packages to a solution, or leaves them as they were.
func (s *search) extend() (*failure, error) {
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	s.steps++
	if s.steps > maxSteps {
		return nil, diag.Errorf(diag.Pos{}, rule, "the packages' dependencies have too many combinations to search").
			WithHint("name the wanted versions and providers among the packages").Err()
	}
	cl := s.mostUrgent()
	if cl == nil {
		return nil, nil
	}
	f := &failure{clause: cl, culprits: slices.Clone(cl.when),
		byBase: cl.cause.involvesBase() || len(cl.then) == 0 && cl.cause.kind == requires}
	for _, c := range cl.then {
		branch, err := s.try(c)
		if branch == nil || !slices.Contains(branch.culprits, c) {
			return branch, err
		}
		f.branches, f.byBase = append(f.branches, branch), f.byBase || branch.byBase
		s.heldBack[c.Name] = s.heldBack[c.Name] || branch.byBase
		for _, culprit := range branch.culprits {
			if culprit != c && !slices.Contains(f.culprits, culprit) {
				f.culprits = append(f.culprits, culprit)
			}
		}
	}
	for _, c := range f.culprits {
		s.learned[c] = append(s.learned[c], f)
	}
	return f, nil
}

func (s *search) try(c *candidate) (*failure, error) {
	for _, known := range s.learned[c] {
		if !slices.ContainsFunc(known.culprits, func(other *candidate) bool { return other != c && !s.in[other] }) {
			return known, nil
		}
	}
	if _, ok := s.entailed[c]; !ok {
		s.entailed[c] = s.pool.packageClauses(c)
	}
	s.chosen, s.in[c] = append(s.chosen, c), true
	failed, err := s.extend()
	if failed != nil {
		s.chosen, s.in[c] = s.chosen[:len(s.chosen)-1], false
	}
	return failed, err
}

// prune drops the packages that a later choice has made unnecessary.
func (s *search) prune() {
	for pruned := true; pruned; {
		pruned = false
		for _, c := range slices.Backward(s.chosen) {
			if !s.in[c] {
				continue
			}
			s.in[c] = false
			s.in[c] = s.mostUrgent() != nil
			pruned = pruned || !s.in[c]
		}
	}
	s.chosen = slices.DeleteFunc(s.chosen, func(c *candidate) bool { return !s.in[c] })
}

func (c cause) involvesBase() bool {
	return c.owner != nil && c.owner.inBase() || c.other != nil && c.other.inBase()
}
