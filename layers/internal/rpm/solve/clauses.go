package solve

import (
	"errors"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// clause says that once all the packages in when are chosen, one of the packages in then must be chosen too.
type clause struct {
	when, then []*candidate
	cause      cause
}

// cause is where a clause comes from, for messages.
type cause struct {
	kind    causeKind
	owner   *candidate
	dep     rpm.Dep
	other   *candidate // the package that the owner clashes with, if it is known
	request int
	err     error
}

type causeKind int

const (
	requested causeKind = iota
	requires
	conflicts
	obsoletes
	sameName
	unreadable
)

func (cl *clause) satisfier(chosen func(*candidate) bool) *candidate {
	if i := slices.IndexFunc(cl.then, chosen); i >= 0 {
		return cl.then[i]
	}
	return nil
}

// formula holds when all its clauses hold. So a nil formula always holds.
type formula []clause

// never is a formula that cannot hold, because its one clause is empty.
var never = formula{{}}

const maxClauses = 1 << 14

// oneOf is the formula for "one of list is installed" or, if not want, for "none is".
func oneOf(list []*candidate, want bool) formula {
	switch inBase := slices.ContainsFunc(list, (*candidate).inBase); {
	case inBase && want:
		return nil
	case inBase:
		return never
	case want:
		return formula{{then: list}}
	}
	var f formula
	for _, c := range list {
		f = append(f, clause{when: []*candidate{c}})
	}
	return f
}

// translator turns one dependency into a formula.
type translator struct {
	pool *pool
	err  error // once it is set, the formulas mean nothing
}

// formula returns the clauses under which e has the value want.
func (t *translator) formula(e rpm.Expr, want bool) formula {
	operand := func(i int, want bool) formula { return t.formula(e.Operands[i], want) }
	all, some := slices.Concat[formula], t.anyOf
	if !want { // De Morgan's laws
		all, some = some, all
	}
	switch hasElse := len(e.Operands) == 3; {
	case t.err != nil:
		return nil
	case e.Operator == rpm.And || e.Operator == rpm.Or:
		var terms []formula
		for i := range e.Operands {
			terms = append(terms, operand(i, want))
		}
		if e.Operator == rpm.And {
			return all(terms...)
		}
		return some(terms...)
	case e.Operator == rpm.If && hasElse:
		return all(some(operand(0, want), operand(1, !want)), some(operand(2, want), operand(1, want)))
	case e.Operator == rpm.If:
		return some(operand(0, want), operand(1, !want))
	case e.Operator == rpm.Unless && hasElse:
		return some(all(operand(0, want), operand(1, !want)), all(operand(2, want), operand(1, want)))
	case e.Operator == rpm.Unless:
		return all(operand(0, want), operand(1, !want))
	case strings.HasPrefix(e.Dep.Name, "rpmlib("): // a feature of rpm itself, which is always there
		if want {
			return nil
		}
		return never
	}
	return oneOf(t.pool.matching(e), want)
}

// anyOf returns a formula that holds when any of terms does. It has a clause for each way to pick one clause from every term.
func (t *translator) anyOf(terms ...formula) formula {
	result := never
	for _, term := range terms {
		if len(result)*len(term) > maxClauses {
			t.err = errors.New("it has too many alternatives")
			return nil
		}
		var product formula
		for _, x := range result {
			for _, y := range term {
				product = append(product, clause{when: slices.Concat(x.when, y.when), then: slices.Concat(x.then, y.then)})
			}
		}
		result = product
	}
	return result
}

// matching returns every package that satisfies all of e by itself.
func (p *pool) matching(e rpm.Expr) []*candidate {
	if e.Operator == "" {
		return p.providers(e.Dep)
	}
	list := p.matching(e.Operands[0])
	for _, operand := range e.Operands[1:] {
		others := p.matching(operand)
		if e.Operator == rpm.Or {
			list = append(list, others...)
			continue
		}
		list = slices.DeleteFunc(list,
			func(c *candidate) bool { return slices.Contains(others, c) == (e.Operator == rpm.Without) })
	}
	return list
}

// clauses returns the clauses of f with a cause. If the cause's owner is not in the base, they
// apply only once that package is chosen.
func (f formula) clauses(why cause) []*clause {
	var list []*clause
	for _, cl := range f {
		if why.owner != nil && !why.owner.inBase() {
			cl.when = append([]*candidate{why.owner}, cl.when...)
		}
		cl.cause = why
		list = append(list, &cl)
	}
	return list
}

// dependency returns the clauses of one requirement or conflict.
func (p *pool) dependency(why cause) []*clause {
	if why.kind == conflicts && !why.dep.Rich() { // a package does not conflict with itself
		others := slices.DeleteFunc(p.providers(why.dep), func(c *candidate) bool { return c == why.owner })
		if len(others) > 0 && others[0].inBase() {
			why.other = others[0]
		}
		return oneOf(others, false).clauses(why)
	}
	e, err := why.dep.Expr()
	t := translator{pool: p, err: err}
	f := t.formula(e, why.kind != conflicts)
	if t.err != nil {
		why.kind, why.err, f = unreadable, t.err, never
	}
	if why.kind != conflicts && len(f) > 0 && (why.owner == nil || !why.owner.inBase()) {
		p.noteMissingFiles(e)
	}
	return f.clauses(why)
}

func (p *pool) noteMissingFiles(e rpm.Expr) {
	if strings.HasPrefix(e.Dep.Name, "/") && len(p.providers(e.Dep)) == 0 {
		p.missing[e.Dep.Name] = true
	}
	for _, operand := range e.Operands {
		p.noteMissingFiles(operand)
	}
}

func (p *pool) requestClauses(index int, d rpm.Dep) []*clause {
	why := cause{kind: requested, dep: d, request: index}
	if len(p.byName[d.Name]) == 0 {
		return p.dependency(why)
	}
	return oneOf(p.named(d), true).clauses(why)
}

// baseClauses returns the constraints that the base's packages put on added ones. It leaves out the
// dependencies that are already broken in the base, as added packages do not have to mend those.
func (p *pool) baseClauses() []*clause {
	var list []*clause
	for _, c := range p.base {
		for _, d := range c.Requires {
			if d.Rich() {
				list = append(list, p.dependency(cause{kind: requires, owner: c, dep: d})...)
			}
		}
		for _, d := range c.Conflicts {
			list = append(list, p.dependency(cause{kind: conflicts, owner: c, dep: d})...)
		}
	}
	return slices.DeleteFunc(list, func(cl *clause) bool { return len(cl.when) == 0 })
}

// packageClauses returns the clauses that apply once c is chosen.
func (p *pool) packageClauses(c *candidate) []*clause {
	var list []*clause
	exclude := func(others []*candidate, why cause) {
		for _, why.other = range others {
			if why.other != c {
				list = append(list, oneOf([]*candidate{why.other}, false).clauses(why)...)
			}
		}
	}
	exclude(p.byName[c.Name], cause{kind: sameName, owner: c})
	if len(list) > 0 && list[0].cause.other.inBase() {
		return list[:1]
	}
	for _, d := range c.Obsoletes {
		exclude(p.named(d), cause{kind: obsoletes, owner: c, dep: d})
	}
	for _, b := range p.baseObsoletes[c.Name] {
		if i := slices.IndexFunc(b.Obsoletes, c.Self().Overlaps); i >= 0 {
			list = append(list,
				&clause{when: []*candidate{c}, cause: cause{kind: obsoletes, owner: b, dep: b.Obsoletes[i], other: c}})
		}
	}
	for _, d := range c.Conflicts {
		list = append(list, p.dependency(cause{kind: conflicts, owner: c, dep: d})...)
	}
	for _, d := range c.Requires {
		list = append(list, p.dependency(cause{kind: requires, owner: c, dep: d})...)
	}
	return list
}
