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
	"github.com/imgforge/imgforge/internal/stamps"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/build"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/resolve"
	"github.com/imgforge/imgforge/layers/store"
	"github.com/imgforge/imgforge/render"
)

// job is one request in progress. Only its report changes.
type job struct {
	Builder
	Request
	workspace *render.Workspace
	spec      layers.Spec
	lock      *lockfile.Lock
	store     *store.Store
	output    *build.Output
	stamps    *stamps.Cache

	report Report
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
	report, err := b.build(ctx, r, w)
	report.Warnings, report.Notices = slices.Concat(w.Warnings, report.Warnings).Sorted(), w.Notices
	return report, err
}

func (b Builder) build(ctx context.Context, r Request, w *render.Workspace) (Report, error) {
	if b.Log == nil {
		b.Log = io.Discard
	}
	spec, targets, err := r.choose(ctx, w)
	if err != nil {
		return Report{}, err
	}
	lock, err := resolve.Ensure(ctx, spec, b.Client, b.Log)
	if err != nil {
		return Report{}, err
	}
	output, err := build.Open(ctx, b.OutDir)
	if err != nil {
		return Report{}, err
	}
	defer output.Close()
	if err := atomicfile.Sweep(imagerecord.NodesDir(b.OutDir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Report{}, err
	}
	j := &job{
		Builder: b, Request: r, workspace: w, spec: spec, lock: lock,
		store: store.New(b.Client, spec, lock), output: output, stamps: output.Stamps(),
	}
	build := map[imagerecord.Format]func(context.Context, target) error{
		imagerecord.PXE: j.pxe, imagerecord.ISO: j.isos, imagerecord.QCOW2: j.disks, imagerecord.Raw: j.disks,
	}[j.Format]
	for _, t := range targets {
		if err := build(ctx, t); err != nil {
			return j.report, err
		}
	}
	return j.report, nil
}

// artifact brings the role's image or extension up to date.
func (j *job) artifact(ctx context.Context, t target, format imagerecord.Format) (build.Result, error) {
	isWanted := func(r build.Result) bool { return r.Role == t.role.Name && r.Format == format }
	if i := slices.IndexFunc(j.report.Images, isWanted); i >= 0 {
		return j.report.Images[i], nil
	}
	result, err := j.output.Build(ctx, build.Request{Spec: j.spec, Role: t.image, Format: format, Lock: j.lock, Store: j.store})
	if err == nil {
		j.report.Images = append(j.report.Images, result)
	}
	return result, err
}

// configs are rendered nodes that all boot in one way.
type configs struct {
	nodes     []render.Rendered
	extension build.Result // if they use one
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
