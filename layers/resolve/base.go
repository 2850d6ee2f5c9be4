package resolve

import (
	"context"
	"os"
	"slices"

	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/rpmdb"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/store"
)

// base is what locking needs to know of the OS image.
type base struct {
	versionID string
	root      filetree.Base
	packages  []*rpm.Package // nil without an RPM database
	contents  lockfile.Contents
}

// has reports whether a package of the base meets the requirement by its own name and version.
func (b *base) has(dep rpm.Dep) bool {
	return !dep.Rich() && slices.ContainsFunc(b.packages, func(p *rpm.Package) bool { return p.Self().Overlaps(dep) })
}

func (r *resolver) readBase(ctx context.Context) (*base, error) {
	if r.base != nil {
		return r.base, nil
	}
	image, err := store.New(r.client, r.spec, r.lock).Base(ctx)
	if err != nil {
		return nil, err
	}
	var layerFiles []string
	for _, layer := range image.Layers {
		layerFiles = append(layerFiles, layer.Path)
	}
	if r.scratch == "" {
		if r.scratch, err = os.MkdirTemp("", "imgforge-base-"); err != nil {
			return nil, err
		}
	}
	root, err := filetree.ReadBase(ctx, layerFiles, r.scratch)
	if err != nil {
		return nil, err
	}
	b := &base{root: root, versionID: root.OSRelease["VERSION_ID"]}
	if database := root.RPMDB(); database != "" {
		if b.packages, err = rpmdb.Read(database); err != nil {
			return nil, err
		}
	}
	b.contents, r.base = baseContents(root, b.packages), b
	return b, nil
}
