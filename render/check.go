package render

import (
	"context"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/check"
	"github.com/imgforge/imgforge/render/check/model"
)

// CheckOptions say what Check covers. With none set, that is the whole project.
type CheckOptions struct {
	Role string
	// Files are checked one by one, each as one more fragment of Role.
	Files   []check.File
	Waivers []profiles.Waiver // beside the project's own
	Rules   []model.Rule      // default: all
}

// Check returns the project's warnings and what would fail at boot, with the
// number of nodes checked. It writes nothing, and needs no secret, lock or build.
func (w *Workspace) Check(ctx context.Context, o CheckOptions) (findings diag.List, checked int, err error) {
	nodes, findings := w.toCheck(o.Role)
	if findings != nil {
		return findings, 0, nil
	}
	store, err := w.storeFor(ctx, Throwaway)
	if err != nil {
		return nil, 0, err
	}
	verdict, unchecked := check.NewVerdict(), false
	run := func(fragment *ignition.Fragment) diag.List {
		if err != nil {
			return nil
		}
		var composed composition
		in := Inputs{Builds: IgnoreBuilds, Rules: o.Rules, Waivers: o.Waivers, Fragment: fragment}
		composed, err = w.compose(ctx, nodes, in, store, verdict)
		unchecked = unchecked || composed.unchecked
		return composed.problems
	}
	if len(o.Files) == 0 {
		err = findings.Collect(w.checkMasters())
		findings.Add(run(nil)...)
	}
	for _, file := range o.Files {
		findings.Add(file.With(false, run)...)
	}
	findings = w.findings(verdict, findings, nil)
	for _, unused := range verdict.Unused() {
		// An unused waiver in the project may be meant for a node that was not checked.
		given := slices.ContainsFunc(o.Waivers, func(w profiles.Waiver) bool { return w.Rule.Pos == unused.Pos })
		if (o.Role == "" || given) && !unchecked {
			findings.Add(unused)
		}
	}
	return findings.Sorted(), len(nodes), err
}

// checkRoles fails if a node of one of the roles would fail at boot. It adds any warnings to the workspace's.
func (w *Workspace) checkRoles(ctx context.Context, roles []*profiles.Role, in Inputs) error {
	var nodes []*profiles.Node
	for _, role := range roles {
		nodes = append(nodes, role.Nodes...)
		if role.Pool != nil && !w.lacksValues(role.Pool.Node) {
			nodes = append(nodes, role.Pool.Node)
		}
	}
	in.Secrets, in.Builds = Throwaway, IgnoreBuilds
	_, err := w.Render(ctx, nodes, in)
	return err
}

// toCheck returns the nodes to check. Unlike Select, it includes those that cannot be rendered yet because an endpoint, a lock
// or a build is missing.
func (w *Workspace) toCheck(role string) ([]*profiles.Node, diag.List) {
	if role != "" {
		return w.selectRole(role)
	}
	return slices.DeleteFunc(slices.Clone(w.Project.All()),
		func(n *profiles.Node) bool { return n.IsPool() && w.lacksValues(n) }), nil
}

// lacksValues reports whether a pool's profile is meant for nodes that are not listed yet.
func (w *Workspace) lacksValues(pool *profiles.Node) bool {
	return w.checkPool(pool).HasErrors()
}
