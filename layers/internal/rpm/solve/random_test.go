package solve_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/solve"
	"github.com/imgforge/imgforge/layers/rpmtest"
)

// puzzle is a random problem, small enough to solve by trying everything.
type puzzle struct {
	base, available []rpmtest.Package
	requests        []string
}

func newPuzzle(seed uint64) puzzle {
	r := rand.New(rand.NewPCG(seed, 0))
	pick := func(words string) string { all := strings.Fields(words); return all[r.IntN(len(all))] }
	const names = "a b c d e base1 base2"
	versioned := func(name string) string { return name + " " + pick("< <= = >= >= >") + " " + pick("1 2 2 2-1 3") }
	simple := func() string {
		if r.IntN(3) == 0 {
			return versioned(pick(names + " x"))
		}
		return pick(names + " x y /usr/bin/z")
	}
	rich := func(shapes ...string) string {
		return fmt.Sprintf(shapes[r.IntN(len(shapes))], simple(), simple(), simple())
	}
	sometimes := func(list *[]string, oneIn int, value string) {
		if r.IntN(oneIn) == 0 {
			*list = append(*list, value)
		}
	}
	var z puzzle
	for _, name := range strings.Fields(names) {
		for _, version := range r.Perm(3)[:1+r.IntN(2)] {
			p := rpmtest.Package{Name: name, Version: fmt.Sprint(version + 1)}
			sometimes(&p.Provides, 3, pick("x y")+" = "+pick("1 2 3"))
			sometimes(&p.Requires, 1, simple())
			sometimes(&p.Requires, 3, rich("(%s or %[2]s)", "(%s if %[2]s)", "(%s if %s else %s)",
				"((%s and %s) or %s)", "(x with %[1]s)", "(x without %[1]s)"))
			sometimes(&p.Conflicts, 8, versioned(pick(names+" x")))
			sometimes(&p.Conflicts, 16, rich("(%s and %[2]s)", "(%s unless %[2]s)"))
			if other := pick(names); other != name {
				sometimes(&p.Obsoletes, 12, versioned(other))
			}
			if r.IntN(5) == 0 {
				p.Files = []rpmtest.File{{Path: "/usr/bin/z"}}
			}
			z.available = append(z.available, p)
		}
	}
	for _, name := range []string{"base1", "base2"} {
		p := rpmtest.Package{Name: name, Version: "2", Provides: []string{name + "-of-the-base"}}
		sometimes(&p.Requires, 4, "("+pick("a b c")+" if "+pick("d e")+")")
		sometimes(&p.Conflicts, 5, versioned(pick("a b c d e")))
		sometimes(&p.Obsoletes, 10, versioned(pick("a b c d e")))
		z.base = append(z.base, p)
	}
	z.requests = []string{pick("a b c")}
	sometimes(&z.requests, 2, pick("d e"))
	return z
}

func (z puzzle) problem(t testing.TB) solve.Problem {
	return problem(t, describe(t, z.base), describe(t, z.available), z.requests...)
}

// holds evaluates a dependency directly, sharing nothing with the solver's clauses.
func holds(e rpm.Expr, system []*rpm.Package) bool {
	is := func(i int) bool { return holds(e.Operands[i], system) }
	switch e.Operator {
	case rpm.And:
		return is(0) && is(1)
	case rpm.Or:
		return is(0) || is(1)
	case rpm.If:
		return is(1) && is(0) || !is(1) && (len(e.Operands) == 2 || is(2))
	case rpm.Unless:
		return !is(1) && is(0)
	}
	return slices.ContainsFunc(system, func(p *rpm.Package) bool {
		if e.Operator == "" {
			return p.Satisfies(e.Dep)
		}
		return p.Satisfies(e.Operands[0].Dep) && p.Satisfies(e.Operands[1].Dep) == (e.Operator == rpm.With)
	})
}

func valid(p solve.Problem, added []*rpm.Package) bool {
	system := slices.Concat(p.Base, added)
	met := func(d rpm.Dep) bool { e, _ := d.Expr(); return holds(e, system) }
	for _, r := range p.Requests {
		if !slices.ContainsFunc(system, func(pkg *rpm.Package) bool { return r.Dep.Overlaps(pkg.Self()) }) {
			return false
		}
	}
	for _, a := range system {
		if slices.ContainsFunc(a.Requires, func(d rpm.Dep) bool { return !met(d) }) ||
			slices.ContainsFunc(a.Conflicts, func(d rpm.Dep) bool { return d.Rich() && met(d) }) {
			return false
		}
		for _, b := range system {
			if a != b && (a.Name == b.Name || slices.ContainsFunc(a.Conflicts, b.Satisfies) ||
				slices.ContainsFunc(a.Obsoletes, b.Self().Overlaps)) {
				return false
			}
		}
	}
	return true
}

// minimalSolutions returns the valid sets that contain no other.
func minimalSolutions(p solve.Problem) (solutions [][]*rpm.Package) {
	available, _ := p.Repos[0].Load()
	available = slices.DeleteFunc(slices.Clone(available),
		func(pkg *rpm.Package) bool { return strings.HasPrefix(pkg.Name, "base") })
	var masks []int
	for mask := range 1 << len(available) {
		var set []*rpm.Package
		for i, pkg := range available {
			if mask>>i&1 == 1 {
				set = append(set, pkg)
			}
		}
		if !slices.ContainsFunc(masks, func(m int) bool { return m&mask == m }) && valid(p, set) {
			masks, solutions = append(masks, mask), append(solutions, set)
		}
	}
	return solutions
}

func packagesOf(choices []solve.Choice) (packages []*rpm.Package) {
	for _, c := range choices {
		packages = append(packages, c.Package)
	}
	return packages
}

func nevras(packages []*rpm.Package) (names []string) {
	for _, p := range packages {
		names = append(names, p.NEVRA())
	}
	slices.Sort(names)
	return names
}

func TestAgreesWithExhaustiveSearch(t *testing.T) {
	const seeds = 3000
	solved := 0
	for seed := range uint64(seeds) {
		z := newPuzzle(seed)
		p := z.problem(t)
		choices, err := solve.Solve(t.Context(), p)
		if solutions := minimalSolutions(p); (err == nil) != (len(solutions) > 0) {
			t.Fatalf("seed %d: %d solutions, but %v\n%+v", seed, len(solutions), err, z)
		}
		if err != nil {
			continue
		}
		solved++
		ours := packagesOf(choices)
		if !valid(p, ours) {
			t.Fatalf("seed %d: %v is no solution\n%+v", seed, nevras(ours), z)
		}
		slices.Reverse(z.available)
		if again, _ := solve.Solve(t.Context(), z.problem(t)); !slices.Equal(nevras(packagesOf(again)), nevras(ours)) {
			t.Fatalf("seed %d: the answer depends on the repository's order", seed)
		}
	}
	if solved < seeds/5 || solved > seeds*4/5 {
		t.Errorf("%d of %d puzzles have a solution: too lopsided to prove much", solved, seeds)
	}
}
