package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/imagebuild"
	"github.com/imgforge/imgforge/internal/imagerecord"
	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/locker"
	"github.com/imgforge/imgforge/internal/lockfile"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/stamps"
	"github.com/imgforge/imgforge/internal/store"
	"github.com/imgforge/imgforge/render"
)

// job is one request in progress.
type job struct {
	Builder
	Request
	workspace *render.Workspace
	spec      imagespec.Spec
	lock      *lockfile.Lock
	store     *store.Store
	output    *imagebuild.Output
	stamps    *stamps.Book

	report Report
}

// target is a role, and those of its nodes that get a config.
type target struct {
	role  *project.Role
	image imagespec.Role
	nodes []*project.Node
}

// Build locks the project if it has no lock, builds the images and extensions
// that the media need, renders their nodes afresh, and makes the media that have
// changed. If it fails, earlier media stay as they were.
func (b *Builder) Build(ctx context.Context, r Request) (Report, error) {
	if err := r.Check(); err != nil {
		return Report{}, err
	}
	w, err := b.Open()
	if err != nil {
		return Report{}, err
	}
	defer w.Close()
	j := &job{Builder: *b, Request: r, workspace: w}
	if j.Log == nil {
		j.Log = io.Discard
	}
	err = j.run(ctx)
	j.report.Warnings, j.report.Notices = slices.Concat(w.Warnings, j.report.Warnings).Sorted(), slices.Concat(w.Notices, j.report.Notices)
	return j.report, err
}

func (j *job) run(ctx context.Context) error {
	targets, err := j.choose(ctx)
	if err != nil {
		return err
	}
	if j.lock, err = locker.Ensure(ctx, j.spec, j.Client, j.Log); err != nil {
		return err
	}
	j.store = store.New(j.Client, j.spec, j.lock)
	if j.output, err = imagebuild.Open(ctx, j.OutDir); err != nil {
		return err
	}
	defer j.output.Close()
	if err := atomicfile.Sweep(imagerecord.NodesDir(j.OutDir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	j.stamps = j.output.Stamps()
	build := map[imagerecord.Format]func(context.Context, target) error{
		imagerecord.PXE: j.pxe, imagerecord.ISO: j.isos, imagerecord.QCOW2: j.disks, imagerecord.Raw: j.disks,
	}[j.Format]
	for _, t := range targets {
		if err := build(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// rejoining names the master that must never form a cluster, if there is one.
func (r Request) rejoining() string {
	if r.Rejoin {
		return r.Node
	}
	return ""
}

// hasConfigs reports whether the media hold nodes' configs, and so their keys.
func (j *job) hasConfigs() bool {
	if j.isDisk() {
		return j.Node != "" || configDrives[j.platform()] != nil
	}
	return j.Format == imagerecord.ISO || j.URL != ""
}

// choose finds the targets, and refuses before any slow work what it can.
func (j *job) choose(ctx context.Context) ([]target, error) {
	w := j.workspace
	defer w.Unlock()
	in := render.Inputs{Rejoin: j.rejoining()}
	if err := w.Validate(in); err != nil {
		return nil, err
	}
	targets, err := j.selected(w)
	if err != nil {
		return nil, err
	}
	if j.Format == imagerecord.PXE && j.URL != "" && len(targets) > 1 {
		return nil, diag.Errorf(diag.Pos{}, "bad-url", "a URL is that of one PXE set, and %d roles have nodes", len(targets)).
			WithHint("choose one with --role or --node; `imgforge export` writes one tree for the whole cluster").Err()
	}
	var names []string
	var live []*project.Node
	for _, t := range targets {
		names, live = append(names, t.role.Name), append(live, j.live(t)...)
	}
	j.spec, err = w.BuildSpec(ctx, names, in)
	if err != nil {
		return nil, err
	}
	for i, t := range targets {
		targets[i].image = j.spec.Roles[slices.IndexFunc(j.spec.Roles, func(r imagespec.Role) bool { return r.Name == t.role.Name })]
	}
	if j.hasConfigs() {
		_, err = Live(live)
	}
	return targets, err
}

func (j *job) selected(w *render.Workspace) (targets []target, err error) {
	if j.Node != "" {
		nodes, err := w.Select("", j.Node)
		if err != nil {
			return nil, err
		}
		return []target{{role: nodes[0].Role, nodes: nodes}}, nil
	}
	roles := slices.DeleteFunc(slices.Clone(w.Project.Roles), func(role *project.Role) bool { return len(role.Nodes) == 0 })
	if j.Role != "" {
		role, unknown := w.Project.Role(j.Role, diag.Pos{})
		if unknown != nil {
			return nil, unknown
		}
		roles = []*project.Role{role}
	}
	for _, role := range roles {
		t := target{role: role, nodes: role.Nodes}
		if j.hasConfigs() {
			if t.nodes, err = w.Select(role.Name, ""); err != nil {
				return nil, err
			}
		} else if len(t.nodes) == 0 {
			t.nodes = []*project.Node{role.Pool}
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// live returns the nodes that will run from memory.
func (j *job) live(t target) []*project.Node {
	return slices.DeleteFunc(slices.Clone(t.nodes), func(n *project.Node) bool { return j.isDisk() || Installs(n) })
}

// onDisk returns the other nodes.
func (j *job) onDisk(t target) []*project.Node {
	return slices.DeleteFunc(slices.Clone(t.nodes), func(n *project.Node) bool { return !j.isDisk() && !Installs(n) })
}

// artifact brings the role's image or extension up to date.
func (j *job) artifact(ctx context.Context, t target, format imagerecord.Format) (imagebuild.Result, error) {
	if i := slices.IndexFunc(j.report.Images, func(r imagebuild.Result) bool { return r.Role == t.role.Name && r.Format == format }); i >= 0 {
		return j.report.Images[i], nil
	}
	result, err := j.output.Build(ctx, imagebuild.Request{Spec: j.spec, Role: t.image, Format: format, Lock: j.lock, Store: j.store})
	if err == nil {
		j.report.Images = append(j.report.Images, result)
	}
	return result, err
}

// configs are rendered nodes that all boot in one way.
type configs struct {
	nodes     []render.Rendered
	extension imagebuild.Result // if they use one
}

// render composes the target's live nodes or its others, which find any extension in the folder extensionURL.
func (j *job) render(ctx context.Context, t target, live bool, extensionURL string) (c configs, err error) {
	wanted := j.onDisk(t)
	if live {
		wanted = j.live(t)
	}
	if len(wanted) > 0 && usesExtension(t.image, !live) {
		c.extension, err = j.artifact(ctx, t, imagerecord.Extension)
	}
	if err != nil || len(wanted) == 0 || !j.hasConfigs() {
		return c, err
	}
	var in render.Inputs
	if live {
		in, err = Live(wanted)
		if err != nil {
			return c, err
		}
	}
	in.ExtensionURL, in.Rejoin = cmp.Or(extensionURL, j.ExtensionURL), j.rejoining()
	defer j.workspace.Unlock()
	result, err := j.workspace.Render(ctx, wanted, in)
	if err != nil {
		return c, err
	}
	c.nodes = result.Nodes
	var problems diag.List
	if live {
		for _, r := range c.nodes {
			problems.Add(CheckLive(r)...)
		}
	}
	if !problems.HasErrors() {
		j.report.Warnings.Add(problems...)
	}
	return c, problems.Sorted().Err()
}

// fetches maps the files' URLs to them, if the request has a URL. It skips empty paths.
func (j *job) fetches(paths ...string) (files map[string]string) {
	for _, path := range paths {
		if j.URL == "" || path == "" {
			continue
		}
		if files == nil {
			files = map[string]string{}
		}
		files[j.url(filepath.Base(path))] = path
	}
	return files
}

// locked returns the sha256 of one of the release's files, without fetching it.
func (j *job) locked(ctx context.Context, name string) (string, error) {
	if artifact, ok := j.lock.Artifact(name); ok {
		return artifact.SHA256, nil
	}
	return j.store.Artifact(ctx, name) // which explains its absence
}

func (j *job) logf(format string, args ...any) { fmt.Fprintf(j.Log, format+"\n", args...) }
