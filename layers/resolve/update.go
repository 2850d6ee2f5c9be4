package resolve

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/lockfile"
)

// osName stands for the OS release in an update, and for its key in a lock.
const osName = "os"

// named reports whether the user asked for one of names outright.
func (r *run) named(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(r.Update, name) })
}

// moves reports whether a thing that answers to names may be resolved afresh.
func (r *run) moves(names ...string) bool { return r.UpdateAll || r.named(names...) }

// imageNames returns a reference, its repository, and that one's last part.
func imageNames(reference string) []string {
	repository, _, _ := strings.Cut(reference, "@")
	if colon := strings.LastIndexByte(repository, ':'); colon > strings.LastIndexByte(repository, '/') {
		repository = repository[:colon]
	}
	return []string{reference, repository, path.Base(repository)}
}

func downloadNames(d layers.Download) []string {
	names := []string{d.URL, path.Base(d.URL), path.Base(d.Path)}
	if name, _, _ := strings.Cut(d.VersionOf, " "); name != "" {
		names = append(names, name)
	}
	return names
}

// checkUpdates refuses a name that would move nothing.
func (r *run) checkUpdates() error {
	known := []string{osName}
	for _, p := range r.old.Packages {
		known = append(known, p.Name)
	}
	for _, role := range r.roles {
		for _, image := range lockfile.Images(role.Role, role.layers) {
			known = append(known, imageNames(image.Value)...)
		}
		for _, layer := range role.layers {
			known = append(known, layer.Name)
			for _, repository := range layer.Repositories {
				known = append(known, repository.Name)
			}
			for _, d := range layer.Downloads {
				known = append(known, downloadNames(d)...)
			}
		}
	}
	slices.Sort(known)
	short := slices.DeleteFunc(slices.Compact(slices.Clone(known)),
		func(name string) bool { return strings.ContainsAny(name, "/$") })
	var problems diag.List
	for _, name := range r.Update {
		if !slices.Contains(known, name) {
			problems.Add(diag.Errorf(diag.Pos{}, "unknown-name", "nothing in the lock is named %q", name).
				WithHint("%s", diag.Suggest(name, short)))
		}
	}
	return problems.Err()
}

func (r *run) lockImages(ctx context.Context) error {
	var wanted []yamlfile.Text
	moved := map[string]bool{}
	for _, role := range r.roles {
		wanted = append(wanted, lockfile.Images(role.Role, role.layers)...)
		for _, layer := range role.layers {
			for _, image := range layer.Images {
				moved[image.Value] = moved[image.Value] || r.named(layer.Name)
			}
		}
	}
	slices.SortStableFunc(wanted, func(a, b yamlfile.Text) int { return strings.Compare(a.Value, b.Value) })
	wanted = slices.CompactFunc(wanted, func(a, b yamlfile.Text) bool { return a.Value == b.Value })
	r.lock.Images = append(r.lock.Images, make([]lockfile.Image, len(wanted))...)
	return inParallel(len(wanted), func(i int) (err error) {
		reference := wanted[i].Value
		image, locked := r.old.Image(reference)
		if !locked || r.old.OS.Arch != r.lock.OS.Arch || moved[reference] || r.moves(imageNames(reference)...) {
			image, err = r.pin(ctx, reference)
		}
		r.lock.Images[i] = image
		return located(err, wanted[i].Pos)
	})
}

func (r *run) pin(ctx context.Context, reference string) (lockfile.Image, error) {
	pin, err := r.puller.Resolve(ctx, reference)
	return lockfile.Image{Reference: reference, Digest: pin.Digest, Manifest: pin.Manifest}, err
}
