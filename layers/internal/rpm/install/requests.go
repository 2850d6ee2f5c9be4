package install

import (
	"slices"

	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// assignRequests sets At and NeededBy of each package, so that messages can point at a line of a layer. A
// package gets the request that names it or, failing that, the first request that depends on it.
func assignRequests(packages []*Package, installed []*rpm.Package, requests []yamlfile.Text) {
	placed := map[*Package]bool{}
	named := make([][]*Package, len(requests))
	for i, request := range requests {
		dep, _ := rpm.ParseDep(request.Value) // loading the layer has checked it
		expr, _ := dep.Expr()
		for _, p := range packages {
			if !placed[p] && pullsIn(expr, p.Package) {
				p.At, placed[p], named[i] = request.Pos, true, append(named[i], p)
			}
		}
	}
	for i, request := range requests {
		for queue := named[i]; len(queue) > 0; queue = queue[1:] {
			needs := requirements(queue[0].Package, packages, installed)
			for _, p := range packages {
				if !placed[p] && slices.ContainsFunc(needs, func(e rpm.Expr) bool { return pullsIn(e, p.Package) }) {
					p.At, p.NeededBy, placed[p] = request.Pos, named[i][0].Package.Name, true
					queue = append(queue, p)
				}
			}
		}
	}
}

// requirements returns the dependencies that adding p brings in: p's own, and A for each "A if
// p" of the base's packages. It leaves out "A if B" where the image has no B.
func requirements(p *rpm.Package, added []*Package, installed []*rpm.Package) (needs []rpm.Expr) {
	present := func(e rpm.Expr) bool {
		return slices.ContainsFunc(installed, func(q *rpm.Package) bool { return pullsIn(e, q) }) ||
			slices.ContainsFunc(added, func(q *Package) bool { return pullsIn(e, q.Package) })
	}
	for _, dep := range p.Requires {
		e, err := dep.Expr()
		if err == nil && (e.Operator != rpm.If || len(e.Operands) > 2 || present(e.Operands[1])) {
			needs = append(needs, e)
		}
	}
	for _, other := range installed {
		for _, dep := range other.Requires {
			if e, err := dep.Expr(); err == nil && e.Operator == rpm.If && pullsIn(e.Operands[1], p) {
				needs = append(needs, e.Operands[0])
			}
		}
	}
	return needs
}

// pullsIn reports whether e can cause p to be installed. The condition B of "A if B" never causes that.
func pullsIn(e rpm.Expr, p *rpm.Package) bool {
	if e.Operator == "" {
		return p.Satisfies(e.Dep)
	}
	for i, operand := range e.Operands {
		isCondition := i == 1 && (e.Operator == rpm.If || e.Operator == rpm.Unless || e.Operator == rpm.Without)
		if !isCondition && pullsIn(operand, p) {
			return true
		}
	}
	return false
}
