// Package render turns a project into its nodes' Ignition and Butane, and writes them to an output folder.
//
// # For Go programs
//
// Call [Project], which does what `imgforge render` does. It takes [Options], and returns a [Result] with a [Node] for each
// machine. These four names keep working in later releases.
//
// # For imgforge's own commands
//
// Every other name may change in any release. A command calls [Open] to load the project, [Workspace.Select] to choose nodes,
// [Workspace.Render] with its [Inputs] to get their configs, and [Workspace.Write] to put those in the output folder.
package render

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"
)

// Options choose what to render. The zero value renders every node.
type Options struct {
	Role string // only the nodes of this role
	Node string // only this node
	// OutDir holds the images that were built. Default: out in the project.
	OutDir string
}

// Node is one rendered node, or a role that any machine can boot.
// Both encodings hold its private keys.
type Node struct {
	Name, Role       string
	Ignition, Butane []byte
}

// Result is the outcome of a render.
type Result struct {
	Nodes []Node
	// Messages are warnings and notices for a person. Their wording may change.
	Messages []string
}

// Project renders the project in dir. It writes nothing but the secrets that it
// has to make, in the project. If the input is at fault, the error's text has
// every problem.
func Project(ctx context.Context, dir string, o Options) (*Result, error) {
	if o.Role != "" && o.Node != "" {
		return nil, errors.New("render: choose a role or a node, not both")
	}
	w, err := Open(dir, cmp.Or(o.OutDir, filepath.Join(dir, "out")), time.Now())
	if err != nil {
		return nil, err
	}
	defer w.Close()
	nodes, err := w.Select(o.Role, o.Node)
	if err != nil {
		return nil, err
	}
	rendered, err := w.Render(ctx, nodes, Inputs{})
	if err != nil {
		return nil, err
	}
	result := &Result{Messages: slices.Concat(w.Project.Kept, w.Notices)}
	for _, warning := range w.Warnings {
		result.Messages = append(result.Messages, warning.String())
	}
	for _, r := range rendered.Nodes {
		result.Nodes = append(result.Nodes,
			Node{r.Node.Output(), r.Node.Role.Name, r.Config.AppendIgnition(nil), r.AppendButane(nil)})
	}
	return result, nil
}
