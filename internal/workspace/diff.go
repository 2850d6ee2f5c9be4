package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/diff"
	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/redact"
)

// DiffOptions choose what Diff compares.
type DiffOptions struct {
	Role, Node string
	// Against is a render's folder, or another project. Default: the last render.
	Against   string
	NoSecrets bool
}

// baseline is what a project is compared with.
type baseline struct {
	names []string
	// unbuilt are the roles whose extensions both sides leave out.
	unbuilt []string
	// values are those of another project's nodes, whose secret ones are hidden too.
	values []map[string]string
	// of may return now itself, if the configs are the same.
	of func(name string, now diff.Render) (diff.Render, error)
}

// Diff returns the nodes that a render would change, and how many it compared. It writes nothing.
func (w *Workspace) Diff(ctx context.Context, o DiffOptions) (changed []diff.Node, compared int, err error) {
	nodes, err := w.Select(o.Role, o.Node)
	if err != nil {
		return nil, 0, err
	}
	base, err := w.baseline(ctx, o.Against)
	if err != nil {
		return nil, 0, err
	}
	now, err := w.renders(ctx, nodes, o.NoSecrets, base.unbuilt)
	if err != nil {
		return nil, 0, err
	}
	comparer := diff.NewComparer(redact.New(append(w.Values(), base.values...)...))
	for _, n := range nodes {
		before, err := base.of(n.Output(), now[n.Output()])
		if err != nil {
			return nil, 0, err
		}
		if node, differs := comparer.Node(n.Output(), before, now[n.Output()]); differs {
			changed = append(changed, node)
		}
	}
	if comparer.Incomplete {
		w.Notices = append(w.Notices, "the other render lacks some hidden values, as one made with --no-secrets does, so changes in those do not show; "+
			"compare with a copy of the project to see them")
	}
	if o.Role+o.Node == "" {
		for _, name := range w.strangers(base.names) {
			changed = append(changed, diff.Node{Name: name, Action: diff.Removed, Cost: diff.Nothing, Changes: []diff.Change{}})
		}
	}
	return changed, len(nodes), ctx.Err()
}

// strangers returns those names that are no node's or pool's.
func (w *Workspace) strangers(names []string) []string {
	current := map[string]bool{}
	for _, n := range w.Project.All() {
		current[n.Output()] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return current[name] })
}

func (w *Workspace) renders(ctx context.Context, nodes []*project.Node, throwaway bool, unbuilt []string) (map[string]diff.Render, error) {
	software, err := w.Software()
	if err != nil {
		return nil, err
	}
	in := Inputs{Secrets: DryRun, WithoutExtension: unbuilt}
	if throwaway {
		in.Secrets, in.Builds = Throwaway, OptionalBuilds
	}
	result, err := w.Render(ctx, nodes, in)
	if err != nil {
		return nil, err
	}
	renders := map[string]diff.Render{}
	for _, r := range result.Nodes {
		renders[r.Node.Output()] = diff.Render{Config: r.Config, Software: software[r.Node.Role].With(r.Node.Disks), Throwaway: throwaway}
	}
	return renders, nil
}

func (w *Workspace) baseline(ctx context.Context, dir string) (baseline, error) {
	_, noCluster := os.Stat(filepath.Join(dir, project.ClusterFileName))
	switch {
	case dir == "":
		return w.earlierBaseline(earlier(w.outDir))
	case len(earlier(dir).nodes()) > 0:
		return w.earlierBaseline(earlier(dir))
	case noCluster != nil:
		return baseline{}, diag.Errorf(diag.Pos{File: dir}, "missing-file", "there is neither a render nor a project here").
			WithHint("name a folder that has NODE.ign files, or one that has %s", project.ClusterFileName).Err()
	}
	b, err := w.projectBaseline(ctx, dir)
	if problems, ok := errors.AsType[diag.List](err); ok {
		for i := range problems {
			problems[i].File = filepath.Join(dir, problems[i].File)
		}
	}
	return b, err
}

// projectBaseline never needs the other project's secrets, nor its builds: where
// both have an extension, what goes into it is compared in its place.
func (w *Workspace) projectBaseline(ctx context.Context, dir string) (baseline, error) {
	other, err := Open(dir, filepath.Join(dir, "out"), w.now)
	if err != nil {
		return baseline{}, err
	}
	defer other.Close()
	b := baseline{values: other.Values()}
	for _, role := range other.Project.Roles {
		same := func(r *project.Role) bool { return r.Name == role.Name && r.Payload == role.Payload }
		if role.Payload == imagespec.Extension && slices.ContainsFunc(w.Project.Roles, same) {
			b.unbuilt = append(b.unbuilt, role.Name)
		}
	}
	renders, err := other.renders(ctx, other.selectAll(), true, b.unbuilt)
	b.names = slices.Sorted(maps.Keys(renders))
	b.of = func(name string, _ diff.Render) (diff.Render, error) { return renders[name], nil }
	return b, err
}

func (w *Workspace) earlierBaseline(e earlier) (baseline, error) {
	software, err := e.software()
	names := e.nodes()
	if software == nil && names != nil {
		w.Notices = append(w.Notices, fmt.Sprintf("%s has no %s, so packages and images are not compared", e, diff.SoftwareFile))
	}
	var rereader butane.Rereader
	return baseline{names: names, of: func(name string, now diff.Render) (before diff.Render, err error) {
		data, err := e.read(name + ".ign")
		if data == nil || err != nil {
			return before, err
		}
		config, err := rereader.Reread(data, now.Config)
		if err != nil {
			return before, e.damaged(name+".ign", err)
		}
		return diff.Render{Config: config, Software: software[name]}, nil
	}}, err
}
