// Package prepare renders a project into what a network boot serves.
package prepare

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/lockfile"
	"github.com/imgforge/imgforge/internal/media"
	"github.com/imgforge/imgforge/internal/netboot"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/workspace"
)

// Options say which project is rendered, and for what kind of server.
type Options struct {
	Dir, OutDir string
	Cache       *fetch.Cache
	Now         func() time.Time
	// URL is where machines reach the server, without a trailing slash.
	URL string
	// ConfigPath gives the path of a machine's config below URL. The default is Matchbox's.
	ConfigPath func(*netboot.Machine) string
	// Token, if set, gives the secret with which a node's installer reports to the server.
	Token func(node string) string
	// Policy Once refuses live nodes.
	Policy netboot.Policy
	// Pool is the role that unlisted machines boot, if any.
	Pool string
	// Rejoin is a master that never forms a cluster, if any.
	Rejoin          string
	KernelArguments []string
	// Loaders are boot programs to offer among the assets, by name.
	Loaders map[string][]byte
}

// Result is a site, and what there is to say about it.
type Result struct {
	Site     *netboot.Site
	Warnings diag.List
	Notices  []string
}

// builder collects a site from the two renders that it takes.
type builder struct {
	Options
	Result
	machines map[string]*netboot.Machine
}

// Site renders and checks every machine with the project's real secrets, and has
// let go of them when it returns. It uses no network.
func Site(ctx context.Context, o Options) (Result, error) {
	b := &builder{Options: o}
	// A live node has its role's extension where an installed one has its image, so each kind needs a workspace.
	for _, install := range []bool{true, false} {
		if err := b.render(ctx, install); err != nil {
			return Result{}, err
		}
	}
	b.Site.AddLoaders(o.Loaders)
	for _, m := range b.Site.All() {
		for _, missing := range m.Missing {
			b.Site.Lack(missing)
		}
	}
	for _, missing := range b.Site.Missing {
		b.Warnings.Add(diag.Warnf(diag.Pos{}, "missing-asset", "%s is missing, so the machines that need it cannot boot", missing.Name).WithHint("run `%s`", missing.Command))
	}
	b.Warnings = b.Warnings.Sorted()
	return b.Result, nil
}

func (b *builder) render(ctx context.Context, install bool) error {
	w, err := workspace.Open(b.Dir, b.OutDir, b.Now())
	if err != nil {
		return err
	}
	defer w.Close()
	if err := b.list(w.Project); err != nil {
		return err
	}
	if b.Rejoin != "" {
		if err := w.Rejoin(b.Rejoin); err != nil {
			return err
		}
	}
	nodes, err := b.choose(w, install)
	if err != nil || len(nodes) == 0 {
		b.Warnings.Add(w.Warnings...)
		return err
	}
	if !install || !w.Project.OS.ExtensionURL.IsSet() {
		w.ExtensionURL = b.URL + "/assets"
	}
	if !install {
		if err := media.PrepareLive(w, nodes); err != nil {
			return err
		}
	}
	assets, err := b.roleAssets(ctx, w, nodes, install)
	if err != nil {
		return err
	}
	result, err := w.Render(ctx, nodes)
	if err != nil {
		return err
	}
	b.Site.Owner = cmp.Or(b.Site.Owner, media.OwnerOf(result.Nodes))
	problems := slices.Clone(w.Warnings)
	for _, r := range result.Nodes {
		if !install {
			problems.Add(media.CheckLive(r)...)
		}
		if err := b.finish(r, assets[r.Node.Role]); err != nil {
			return err
		}
	}
	b.Warnings, b.Notices = append(b.Warnings, problems...), append(b.Notices, w.Notices...)
	return problems.Sorted().Err()
}

// list starts the site. In the second workspace it makes sure that the project is still the same.
func (b *builder) list(p *project.Project) error {
	site := List(p)
	if b.Site != nil {
		if !slices.EqualFunc(site.Machines, b.Site.Machines, func(x, y *netboot.Machine) bool { return x.Name == y.Name && x.Install == y.Install }) {
			return errors.New("the project changed while it was being read")
		}
		return nil
	}
	b.Site, b.machines, site.URL = site, map[string]*netboot.Machine{}, b.URL
	for _, m := range site.Machines {
		b.machines[m.Name] = m
	}
	return nil
}

// choose returns the nodes that are installed, or those that boot live.
func (b *builder) choose(w *workspace.Workspace, install bool) (nodes []*project.Node, err error) {
	var problems diag.List
	for _, n := range w.Project.Nodes {
		switch reason, blocked := w.Project.Unrenderable(n); {
		case media.Installs(n) != install:
		case !b.machines[n.Name].Identifiable():
			b.Warnings.Add(diag.Warnf(n.Pos, "no-machine-identity", "%s has no mac, uuid or serial, so it cannot boot from the network", n.Name).
				WithHint("boot the machine once, and copy its MAC address from `imgforge status`"))
		case blocked:
			problems.Add(reason)
		default:
			nodes = append(nodes, n)
		}
	}
	if !install && b.Policy == netboot.Once && len(nodes) > 0 {
		problems.Add(diag.Errorf(nodes[0].Pos, "live-release", "%s has no disks.install, so it boots live and needs its keys at every boot (live nodes: %d)", nodes[0].Name, len(nodes)).
			WithHint("set disks.install, or accept with `--release always` that whoever can pose as a node gets its keys at any time"))
	}
	if !install && b.Pool != "" {
		pool, bad := b.pool(w.Project)
		if problems.Add(bad...); bad == nil {
			nodes = append(nodes, pool)
		}
	}
	return nodes, problems.Sorted().Err()
}

func (b *builder) pool(p *project.Project) (*project.Node, diag.List) {
	role, problems := p.Role(b.Pool, diag.Pos{})
	if problems != nil {
		return nil, problems
	}
	if !role.Kubernetes || role.Master || len(role.Nodes) > 0 {
		return nil, diag.List{diag.Errorf(diag.Pos{}, "not-a-pool", "unknown machines cannot join the role %s", role.Name).
			WithHint("name a worker role that has no listed nodes, such as a new profile with `extends: worker`")}
	}
	if reason, blocked := p.Unrenderable(role.Pool); blocked {
		return nil, diag.List{reason}
	}
	role.Pool.Disks = project.Disks{} // an unknown machine's disks are not ours
	b.Site.Pool = describe(role.Pool)
	b.machines[""] = b.Site.Pool
	return role.Pool, nil
}

// roleAssets finds the files that each role's nodes boot with.
func (b *builder) roleAssets(ctx context.Context, w *workspace.Workspace, nodes []*project.Node, install bool) (map[*project.Role]assets, error) {
	found := map[*project.Role]assets{}
	var names []string
	for _, n := range nodes {
		if !slices.Contains(names, n.Role.Name) {
			names = append(names, n.Role.Name)
		}
	}
	spec, err := w.ImageSpec(ctx, names, true)
	if err != nil {
		return nil, err
	}
	for _, described := range spec.Roles {
		if !slices.Contains(names, described.Name) {
			continue
		}
		list, err := media.Assets(b.OutDir, b.Cache, spec, described, install)
		if err != nil {
			return nil, err
		}
		role, _ := w.Project.Role(described.Name, diag.Pos{}) // which ImageSpec has just found
		if found[role], err = b.register(list); err != nil {
			return nil, err
		}
		// A config names its extension, or its downloads, by digest. Until those are known
		// it is rendered without them, and its machine is given no kernel.
		if found[role].lacks(media.Extension) || role.Payload == imagespec.Download && !lockfile.Exists(b.Dir) {
			role.SetPayload(imagespec.Image)
		}
	}
	return found, nil
}
