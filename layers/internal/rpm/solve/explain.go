package solve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
)

const (
	rule          = "unsolvable"
	maxBranches   = 3 // how many alternatives are explained at each step
	maxStatements = 24
)

// explainAll reports each request that fails alone or, if none does, why they
// fail together.
func explainAll(ctx context.Context, p *pool, requests []Request, together *failure) error {
	var findings diag.List
	for _, r := range requests {
		failed, err := newSearch(ctx, p, []Request{r}).run()
		if err != nil {
			return err
		}
		if failed != nil {
			findings.Add(p.explain(r, failed))
		}
	}
	if len(findings) == 0 {
		findings.Add(p.explain(requests[together.clause.cause.request], together))
	}
	return findings
}

func (p *pool) explain(r Request, f *failure) diag.Finding {
	e := explainer{pool: p, seen: map[*failure]bool{}}
	e.addFailure(f, true)
	finding := diag.Errorf(r.At, rule, "cannot add %s: %s", r.Dep, strings.Join(e.statements, "; "))
	switch {
	case e.blamesBase:
		return finding.WithHint(
			"the base image's packages are never replaced: ask for a version that fits them, or use another release of the OS")
	case len(f.branches) == 0:
		return finding.WithHint("check the name and the version, or add a repository that has it")
	}
	return finding.WithHint("add a repository that has what is missing, or ask for other versions")
}

// explainer flattens a failure into a chain of statements.
type explainer struct {
	*pool
	statements []string
	seen       map[*failure]bool
	blamesBase bool
}

func (e *explainer) add(statement string) {
	if len(e.statements) == maxStatements {
		statement = "and so on"
	}
	if len(e.statements) <= maxStatements && !slices.Contains(e.statements, statement) {
		e.statements = append(e.statements, statement)
	}
}

func (e *explainer) addFailure(f *failure, first bool) {
	if e.seen[f] {
		return
	}
	e.seen[f] = true
	e.blamesBase = e.blamesBase || f.clause.cause.involvesBase()
	if !first || len(f.branches) == 0 {
		e.add(e.describe(f.clause))
	}
	for _, branch := range f.branches[:min(len(f.branches), maxBranches)] {
		e.addFailure(branch, false)
	}
	if more := len(f.branches) - maxBranches; more > 0 {
		e.add(fmt.Sprintf("%d more for %s fail too", more, f.clause.cause.dep))
	}
}

func (c *candidate) String() string {
	if c.inBase() {
		return "the base's " + c.NEVRA()
	}
	return c.NEVRA()
}

func (p *pool) describe(cl *clause) string {
	switch why := cl.cause; {
	case why.kind == unreadable:
		return fmt.Sprintf("the dependency %s cannot be used: %v", why.dep, why.err)
	case why.kind == sameName && why.other.inBase():
		return fmt.Sprintf("%s would replace %s", why.owner, why.other)
	case why.kind == sameName:
		return fmt.Sprintf("%s and %s cannot both be installed", why.owner, why.other)
	case why.kind == obsoletes:
		return fmt.Sprintf("%s obsoletes %s", why.owner, why.other)
	case why.kind == conflicts && why.other != nil:
		return fmt.Sprintf("%s conflicts with %s", why.owner, why.other)
	case why.kind == conflicts && !why.dep.Rich():
		return fmt.Sprintf("%s conflicts with %s", why.owner, cl.when[len(cl.when)-1])
	case why.kind == conflicts:
		return fmt.Sprintf("%s conflicts with %s", why.owner, why.dep)
	case why.kind == requested && len(cl.then) > 0:
		return fmt.Sprintf("%s is also asked for", why.dep)
	case why.kind == requested:
		return fmt.Sprintf("no repository has it for %s%s", p.arch, p.otherVersions(why.dep.Name))
	case len(cl.then) > 0:
		return fmt.Sprintf("%s requires %s", why.owner, why.dep)
	default:
		return fmt.Sprintf("%s requires %s, which nothing provides%s", why.owner, why.dep, p.otherVersions(why.dep.Name))
	}
}

func (p *pool) otherVersions(name string) string {
	builds := lists.Map(rank(name, slices.Clone(p.byName[name])), (*candidate).String)
	builds = slices.Compact(builds)
	if len(builds) == 0 {
		return ""
	}
	return " (there is " + strings.Join(builds[:min(len(builds), 2*maxBranches)], ", ") + ")"
}
