package render

import (
	"errors"
	"fmt"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/payload"
)

// Select returns the nodes of a role, or one node, or else all that can be
// rendered. A role without nodes stands for its pool.
func (w *Workspace) Select(roleName, nodeName string) ([]*profiles.Node, error) {
	var nodes []*profiles.Node
	var problems diag.List
	switch {
	case nodeName != "":
		nodes, problems = w.selectNode(nodeName)
	case roleName != "":
		nodes, problems = w.selectRole(roleName)
	default:
		return w.selectAll(), nil
	}
	for _, n := range nodes {
		if reason, blocked := w.Project.Unrenderable(n); blocked {
			problems.Add(reason)
		}
	}
	return nodes, problems.Err()
}

func (w *Workspace) selectNode(name string) ([]*profiles.Node, diag.List) {
	var known []string
	for _, n := range w.Project.All() {
		if n.Output() == name {
			return []*profiles.Node{n}, nil
		}
		known = append(known, n.Output())
	}
	return nil,
		diag.List{diag.Errorf(diag.Pos{}, "unknown-node", "unknown node %q", name).WithHint("%s", diag.Suggest(name, known))}
}

func (w *Workspace) selectRole(name string) ([]*profiles.Node, diag.List) {
	switch role, problems := w.Project.Role(name, diag.Pos{}); {
	case problems != nil:
		return nil, problems
	case len(role.Nodes) > 0:
		return role.Nodes, nil
	case role.Master:
		return nil,
			diag.List{diag.Errorf(diag.Pos{File: profiles.ClusterFileName}, "masters", "no node has the role %s", role.Name).
				WithHint("list each master under `nodes`: it has its own keys and its place in etcd")}
	default:
		return []*profiles.Node{role.Pool.Node}, nil
	}
}

func (w *Workspace) selectAll() (nodes []*profiles.Node) {
	skipped := map[*profiles.Role]bool{}
	for _, n := range w.Project.All() {
		reason, blocked := w.Project.Unrenderable(n)
		if n.IsPool() && !blocked {
			reason, blocked = w.poolNotReady(n)
		}
		switch {
		case n.IsPool() && !n.Role.Kubernetes:
		case !blocked:
			nodes = append(nodes, n)
		case !skipped[n.Role]:
			skipped[n.Role] = true
			w.Notices = append(w.Notices, fmt.Sprintf("skipped the role %s: %s (%s)", n.Role.Name, reason.Message, reason.Hint))
		}
	}
	return nodes
}

// poolNotReady says what keeps a pool from being rendered. The user has not asked for this pool by name, so that is no error:
// its profile may be meant for nodes that are not listed yet, and `lock` and `build` leave such a role out.
func (w *Workspace) poolNotReady(pool *profiles.Node) (reason diag.Finding, blocked bool) {
	for _, f := range w.checkPool(pool) {
		if values.IsUnset(f) {
			return f.WithHint("%s", f.Pos), true
		}
	}
	// Any other failure is reported when the pool is composed.
	_, err := w.payloadEntries(pool.Role, payload.Inputs{OutDir: w.outDir})
	if problems, _ := errors.AsType[diag.List](err); problems != nil {
		return problems[0], true
	}
	return reason, false
}

// UnknownNodes returns those names that are no node's or pool's.
func (w *Workspace) UnknownNodes(names []string) []string {
	current := map[string]bool{}
	for _, n := range w.Project.All() {
		current[n.Output()] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return current[name] })
}
