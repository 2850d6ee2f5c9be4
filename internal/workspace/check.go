package workspace

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/check"
	"github.com/imgforge/imgforge/internal/check/model"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/layerfile"
	"github.com/imgforge/imgforge/internal/lockfile"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/secrets"
)

// inspect reports what would fail at boot. A node that could not be composed has no Config.
func (w *Workspace) inspect([]Rendered) (diag.List, error) { return nil, nil }

// CheckOptions say what Check covers. With none set, that is the whole project.
type CheckOptions struct {
	Role string
	// Files are checked one by one, each as one more fragment of Role.
	Files   []check.File
	Waivers []project.Waiver // beside the project's own
	Rules   []model.Rule     // default: all
}

// Check returns the project's warnings and what would fail at boot, with the
// number of nodes checked. It writes nothing, and needs no secret, lock or build.
func (w *Workspace) Check(ctx context.Context, o CheckOptions) (findings diag.List, checked int, err error) {
	nodes, findings := w.toCheck(o.Role)
	if findings != nil {
		return findings, 0, nil
	}
	i := w.newInspection(o)
	findings = slices.Clone(w.Warnings)
	run := func() diag.List {
		var found diag.List
		if err == nil {
			found, err = i.compose(ctx, nodes)
		}
		return found
	}
	if len(o.Files) == 0 {
		findings.Add(run()...)
	}
	for _, file := range o.Files {
		findings.Add(file.With(false, func(f *butane.Fragment) diag.List { return w.withFragment(nodes, f, run) })...)
	}
	findings = append(i.verdict.Unsaid(findings), i.verdict.Findings()...)
	for _, unused := range i.verdict.Unused() {
		// A waiver of the project's may be for a node that was left out.
		given := slices.ContainsFunc(o.Waivers, func(w project.Waiver) bool { return w.Rule.Pos == unused.Pos })
		if (o.Role == "" || given) && !i.incomplete {
			findings.Add(unused)
		}
	}
	return findings.Sorted(), len(nodes), err
}

// CheckRoles fails if a node of one of the roles would fail at boot, and adds any warnings to w's.
func (w *Workspace) CheckRoles(ctx context.Context, roles []*project.Role) error {
	var nodes []*project.Node
	for _, role := range roles {
		nodes = append(nodes, role.Nodes...)
		if len(role.Nodes) == 0 && !role.Master && !w.lacksValues(role.Pool) {
			nodes = append(nodes, role.Pool)
		}
	}
	i := w.newInspection(CheckOptions{})
	found, err := i.compose(ctx, nodes)
	if err != nil {
		return err
	}
	w.Warnings = append(i.verdict.Unsaid(slices.Concat(w.Warnings, found)), i.verdict.Findings()...).Sorted()
	return w.Warnings.Err()
}

// toCheck also returns the nodes that cannot be rendered yet, for want of an endpoint, a lock or a build.
func (w *Workspace) toCheck(role string) ([]*project.Node, diag.List) {
	if role != "" {
		return w.selectRole(role)
	}
	return slices.DeleteFunc(slices.Clone(w.Project.All()), func(n *project.Node) bool { return n.Name == "" && w.lacksValues(n) }), nil
}

// lacksValues reports whether a pool's profile is meant for nodes that are not listed yet.
func (w *Workspace) lacksValues(pool *project.Node) bool {
	return slices.Concat(pool.Unmet, w.composer.CheckFragments(pool)).HasErrors()
}

// withFragment calls run while the nodes have f as their last fragment.
func (w *Workspace) withFragment(nodes []*project.Node, f *butane.Fragment, run func() diag.List) diag.List {
	given, _ := filepath.Abs(f.File())
	for _, n := range nodes {
		own := n.Fragments
		defer func() { n.Fragments = own }()
		if !slices.ContainsFunc(own, func(other *butane.Fragment) bool {
			name, _ := filepath.Abs(filepath.Join(w.dir, other.File()))
			return name == given
		}) {
			n.Fragments = append(slices.Clip(own), f)
		}
	}
	return run()
}

// inspection is one run of the rules over some nodes.
type inspection struct {
	*Workspace
	checker    *check.Checker
	verdict    *check.Verdict
	waivers    []project.Waiver
	systems    map[*project.Role]*model.System
	lock       *lockfile.Lock
	incomplete bool // a node could not be judged
}

func (w *Workspace) newInspection(o CheckOptions) *inspection {
	if o.Rules == nil {
		o.Rules = check.Rules
	}
	return &inspection{Workspace: w, checker: check.New(w.Project, w.now, o.Rules), verdict: check.NewVerdict(), waivers: o.Waivers, systems: map[*project.Role]*model.System{}}
}

// compose composes nodes with throwaway secrets and judges them. It returns the findings of composing.
func (i *inspection) compose(ctx context.Context, nodes []*project.Node) (problems diag.List, err error) {
	store, err := secrets.Throwaway(i.now)
	if err != nil {
		return nil, err
	}
	tokens, err := i.tokens(store)
	if err != nil {
		return nil, err
	}
	payloads := map[*project.Role]*butane.Fragment{}
	for _, n := range nodes {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		// Without a fragment's entries, all that needs them would seem to be missing.
		if broken := i.composer.CheckFragments(n); broken.HasErrors() {
			problems, i.incomplete = append(problems, broken...), true
			continue
		}
		if _, known := payloads[n.Role]; !known {
			payloads[n.Role], err = i.lockedPayload(n.Role)
			if err := collect(&problems, err); err != nil {
				return nil, err
			}
		}
		r, found, err := i.composeNode(n, store, tokens, payloads[n.Role])
		if err := collect(&problems, errors.Join(err, i.judge(r))); err != nil {
			return nil, err
		}
		problems.Add(found...)
	}
	return problems, nil
}

// lockedPayload returns a payload's fragment if the project alone decides it. A build's does not count.
func (i *inspection) lockedPayload(role *project.Role) (*butane.Fragment, error) {
	if role.Payload != imagespec.Download {
		return nil, nil
	}
	fragment, err := i.payloadFragment(role, nil)
	if problems, ok := errors.AsType[diag.List](err); ok {
		return nil, diag.List(slices.DeleteFunc(problems, func(f diag.Finding) bool { return f.Rule == "missing-lock" || f.Rule == "stale-lock" })).Err()
	}
	return fragment, err
}

func (i *inspection) judge(r Rendered) error {
	if r.Config == nil {
		i.incomplete = true
		return nil
	}
	system, err := i.system(r.Node.Role)
	if err != nil {
		return err
	}
	findings := i.checker.Node(r.Node, system, r.Config)
	for k := range findings {
		if findings[k].File == "" { // about something that imgforge made from no one setting
			findings[k].Pos = diag.Pos{File: project.ClusterFileName}
		}
	}
	i.verdict.Add(r.Node.Output(), findings, slices.Concat(r.Node.Waivers, i.waivers))
	return nil
}

// system describes a role's OS from the lock, as far as that is current.
func (i *inspection) system(role *project.Role) (system *model.System, err error) {
	if system = i.systems[role]; system != nil {
		return system, nil
	}
	if i.lock == nil && lockfile.Exists(i.dir) {
		if i.lock, err = lockfile.Read(i.dir); err != nil {
			return nil, err
		}
	}
	spec, described, lock := i.spec(), imageRole(role), i.lock
	layers, _ := layerfile.Load(spec, described) // Open has reported the problems
	var current *lockfile.Plan
	if lock != nil && !slices.Equal(lock.OS.Inputs, lockfile.OSInputs(spec.OS)) {
		lock = nil
	} else if lock != nil {
		described.Images, _ = i.composer.Images(role)
		if plan, err := lock.Plan(spec, described); err == nil {
			current = &plan
		}
	}
	i.systems[role] = model.NewSystem(described, layers, lock, current)
	return i.systems[role], nil
}
