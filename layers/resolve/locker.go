// Package resolve resolves what a project asks for into a lock. It moves as little
// as it can: whatever the old lock holds and the project still wants is kept,
// unless it is named for an update.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/rpmrepo"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/registry"
	"github.com/imgforge/imgforge/layers/store"
)

// Options say what may move.
type Options struct {
	UpdateAll bool
	// Update names "os", layers, repositories, packages, downloads or images.
	Update []string
	// Requested names the roles that are to stay locked without nodes.
	Requested []string
	// Notices gets the keys that are trusted for the first time. It may be nil.
	Notices io.Writer
	// Warn gets what does not stop locking, but would stop a build or may surprise. It may be nil.
	Warn func(diag.List)
}

// Lock brings the project's lock up to date and says what changed. After an error
// the file is as it was.
func Lock(ctx context.Context, spec layers.Spec, client *fetch.Client, o Options) (*lockfile.Lock, []lockfile.Change, error) {
	var old *lockfile.Lock
	if lockfile.Exists(spec.Dir) {
		var err error
		if old, err = lockfile.Read(spec.Dir); err != nil {
			return nil, nil, err
		}
	}
	lock, err := resolve(ctx, spec, client, old, o)
	if err == nil && !reflect.DeepEqual(old, lock) {
		err = lock.Write(spec.Dir)
	}
	if err != nil {
		return nil, nil, err
	}
	return lock, lockfile.Changes(old, lock), nil
}

// Ensure returns a lock that is fresh for all of spec's roles. It makes one if
// there is none, and never changes one that exists.
func Ensure(ctx context.Context, spec layers.Spec, client *fetch.Client, notices io.Writer) (*lockfile.Lock, error) {
	if !lockfile.Exists(spec.Dir) {
		notify(notices, "there is no %s yet, so locking first", lockfile.FileName)
		lock, _, err := Lock(ctx, spec, client, Options{Notices: notices})
		return lock, err
	}
	lock, err := lockfile.Read(spec.Dir)
	if err != nil {
		return nil, err
	}
	for _, role := range spec.Roles {
		if _, err := lock.Plan(spec, role); err != nil {
			return nil, err
		}
	}
	if layoutMoved(ctx, store.NewPuller(client, spec), lock.OS.Image) {
		return nil, diag.Errorf(diag.Pos{File: lockfile.FileName}, "stale-lock",
			"the lock is stale: %s now holds another image", lock.OS.Image.Reference).
			WithHint("run `imgforge lock`").Err()
	}
	return lock, nil
}

// layoutMoved is false for a layout that is gone: the cache or a bundle may still
// have its image.
func layoutMoved(ctx context.Context, puller *registry.Puller, image lockfile.Image) bool {
	if !registry.IsLayout(image.Reference) {
		return false
	}
	digest, err := puller.LayoutDigest(ctx, image.Reference)
	return err == nil && digest != image.Digest
}

// role is a role with its layers loaded.
type role struct {
	layers.Role
	layers []layers.Layer
}

// run is one resolution.
type run struct {
	Options
	spec      layers.Spec
	client    *fetch.Client
	puller    *registry.Puller
	old, lock *lockfile.Lock // old is empty, not nil, at the first lock
	roles     []role

	keptOS       bool
	base         *base                          // read on first use
	repositories map[string]*rpmrepo.Repository // by name
	osTrusted    []string                       // the OS's fingerprints, once they are settled
	preloading   sync.WaitGroup
	scratch      []string // folders to remove at the end
	warnings     diag.List
}

func resolve(ctx context.Context, spec layers.Spec, client *fetch.Client, old *lockfile.Lock, o Options) (*lockfile.Lock, error) {
	r := &run{
		Options: o, spec: spec, client: client, puller: store.NewPuller(client, spec),
		old: cmp.Or(old, &lockfile.Lock{}), lock: &lockfile.Lock{Version: lockfile.Version},
		repositories: map[string]*rpmrepo.Repository{},
	}
	defer r.finish()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := r.loadRoles(); err != nil {
		return nil, err
	}
	if err := r.checkUpdates(); err != nil {
		return nil, err
	}
	if err := r.lockOS(ctx); err != nil {
		return nil, err
	}
	errs := []error{r.lockImages(ctx)}
	for _, role := range r.roles {
		errs = append(errs, r.lockRole(ctx, role))
	}
	if err := merge(errs...); err != nil {
		return nil, err
	}
	r.sort()
	return r.lock, nil
}

func (r *run) finish() {
	r.preloading.Wait()
	for _, dir := range r.scratch {
		os.RemoveAll(dir)
	}
	if r.Warn != nil && len(r.warnings) > 0 {
		r.Warn(r.warnings.Sorted())
	}
}

func (r *run) loadRoles() error {
	problems := r.spec.OS.Validate()
	var all []layers.Layer
	for _, wanted := range r.spec.Roles {
		definitions, found := layers.Load(r.spec, wanted)
		problems.Add(found...)
		r.roles, all = append(r.roles, role{wanted, definitions}), append(all, definitions...)
	}
	problems.Add(layers.Conflicts(all)...)
	return problems.Sorted().Err()
}

func (r *run) lockRole(ctx context.Context, wanted role) error {
	locked := lockfile.Role{Name: wanted.Name, Requested: slices.Contains(r.Requested, wanted.Name),
		Inputs: lockfile.RoleInputs(wanted.Role, wanted.layers)}
	for _, image := range lockfile.Images(wanted.Role, wanted.layers) {
		locked.Images = append(locked.Images, image.Value)
	}
	packages, packagesErr := r.lockPackages(ctx, wanted, locked.Inputs)
	r.warnOfModules(wanted)
	downloads, downloadsErr := r.lockDownloads(ctx, wanted)
	for _, layer := range wanted.layers {
		if len(packages[layer.Name])+len(downloads[layer.Name]) > 0 {
			slices.Sort(packages[layer.Name])
			locked.Layers = append(locked.Layers,
				lockfile.Layer{Name: layer.Name, Packages: packages[layer.Name], Downloads: downloads[layer.Name]})
		}
	}
	r.lock.Roles = append(r.lock.Roles, locked)
	return merge(packagesErr, downloadsErr)
}

func (r *run) sort() {
	l := r.lock
	sortBy(l.Roles, func(x lockfile.Role) string { return x.Name })
	sortBy(l.Repositories, func(x lockfile.Repository) string { return x.Name })
	sortBy(l.Packages, func(x lockfile.Package) string { return x.Name + " " + x.ID() })
	sortBy(l.Downloads, func(x lockfile.Download) string { return x.URL })
	sortBy(l.Keys, func(x lockfile.Key) string { return x.Fingerprint })
}

func sortBy[T any](list []T, key func(T) string) {
	slices.SortFunc(list, func(a, b T) int { return strings.Compare(key(a), key(b)) })
}

// inParallel runs fn for each index below n, and returns every fault in the input.
func inParallel(n int, fn func(i int) error) error {
	errs := make([]error, n)
	slots := make(chan struct{}, fetch.Parallel)
	var group sync.WaitGroup
	for i := range n {
		slots <- struct{}{}
		group.Go(func() {
			errs[i] = fn(i)
			<-slots
		})
	}
	group.Wait()
	return merge(errs...)
}

// merge joins faults in the input. A failure of the machine comes first, and alone.
func merge(errs ...error) error {
	var all diag.List
	for _, err := range errs {
		if problems, ok := errors.AsType[diag.List](err); ok {
			all.Add(problems...)
		} else if err != nil {
			return err
		}
	}
	return all.Sorted().Err()
}

// located blames the place that asked for something, if the fault has no place of
// its own. When locking, a file that does not exist is most likely misspelt.
func located(err error, at diag.Pos) error {
	if fetch.IsNotFound(err) {
		return diag.Errorf(at, "not-found", "%s", strings.Replace(strings.ReplaceAll(err.Error(), "\n  ", "; "), ";", ":", 1)).
			WithHint("check the name and the version, and that any mirror carries it").Err()
	}
	problems, ok := errors.AsType[diag.List](err)
	if !ok {
		return err
	}
	problems = slices.Clone(problems)
	for i := range problems {
		if problems[i].File == "" {
			problems[i].Pos = at
		}
	}
	return problems
}

func notify(w io.Writer, format string, args ...any) {
	if w != nil {
		fmt.Fprintln(w, diag.Printable(fmt.Sprintf(format, args...)))
	}
}
