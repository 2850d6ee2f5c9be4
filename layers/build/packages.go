package build

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/install"
	"github.com/imgforge/imgforge/layers/internal/rpm/scriptlet"
	"github.com/imgforge/imgforge/layers/lockfile"
)

// addedPackage is an RPM that a role adds.
type addedPackage struct {
	*install.Package
	locked    lockfile.Package
	local     string // the RPM file in the download cache
	layerName string
	source    *filetree.Source
	moves     map[string]string // see filetree.Layer.Moves
}

// openPackages opens the role's RPMs, and works out what their scriptlets would do.
func (j *job) openPackages(ctx context.Context, b base) (packages []*addedPackage, err error) {
	var archives []*rpm.Archive
	for _, layer := range j.plan.Layers {
		for _, locked := range layer.RPMs {
			local, err := j.Store.RPM(ctx, locked)
			if err != nil {
				return nil, err
			}
			// The store has checked the signature.
			archive, err := rpm.Open(local, locked.ID()+".rpm", rpm.Trust{AllowUnsigned: true})
			if err != nil {
				return nil, err
			}
			archives = append(archives, archive)
			packages = append(packages, &addedPackage{locked: locked, local: local, layerName: layer.Name})
		}
	}
	plan, err := install.NewPlan(b.Base, b.packages, j.layerDefinitions(), archives)
	if err != nil {
		return nil, err
	}
	runsScriptlets := j.Format == imagerecord.Containerfile
	if err := plan.Refusals.Err(); err != nil && !runsScriptlets {
		return nil, err
	}
	for i, p := range packages {
		p.Package = plan.Packages[i]
		p.source = &filetree.Source{
			Name: "package " + p.locked.ID(), Pos: p.At, Kind: filetree.Package, Digest: p.locked.SHA256,
			Walk: func(fn func(string, io.Reader) error) error {
				return p.Walk(func(f *rpm.File, body io.Reader) error { return fn(f.Path, body) })
			},
		}
		if p.source.Entries, err = p.Entries(); err != nil {
			return nil, err
		}
		if !runsScriptlets {
			if err := p.changeOwnFiles(); err != nil {
				return nil, err
			}
		}
	}
	return packages, nil
}

// layerDefinitions returns the role's layers as their files define them.
func (j *job) layerDefinitions() []layers.Layer {
	return lists.Map(j.plan.Layers, func(layer lockfile.PlanLayer) layers.Layer { return layer.Layer })
}

// changeOwnFiles removes and edits the package's files as its scriptlets would.
func (p *addedPackage) changeOwnFiles() error {
	removed := func(e filetree.Entry) bool { return slices.Contains(p.Effects.Removed, e.Path) }
	p.source.Entries = slices.DeleteFunc(p.source.Entries, removed)
	if len(p.Effects.Edits) == 0 {
		return nil
	}
	edited := map[string]string{}
	err := p.Walk(func(f *rpm.File, body io.Reader) error {
		if !slices.ContainsFunc(p.Effects.Edits, func(edit scriptlet.Edit) bool { return edit.Path == f.Path }) {
			return nil
		}
		text, err := io.ReadAll(body)
		edited[f.Path] = string(text)
		return err
	})
	if err != nil {
		return err
	}
	for _, edit := range p.Effects.Edits {
		if edited[edit.Path], err = edit.Apply(edited[edit.Path]); err != nil {
			return diag.Errorf(p.source.Pos, "scriptlet", "%s: %v", p.source.Name, err).
				WithHint("build with `--format containerfile`").Err()
		}
	}
	for i := range p.source.Entries {
		e := &p.source.Entries[i]
		if text, ok := edited[e.Path]; ok {
			e.Size, e.Digest = int64(len(text)), fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
		}
	}
	walk := p.source.Walk
	p.source.Walk = func(fn func(string, io.Reader) error) error {
		return walk(func(path string, body io.Reader) error {
			if text, ok := edited[path]; ok {
				body = strings.NewReader(text)
			}
			return fn(path, body)
		})
	}
	return nil
}

// place tells the RPM database where a packaged path is in the image.
func (p *addedPackage) place(path string) (where string, present bool) {
	if to, moved := p.moves[path]; moved {
		return to, to != ""
	}
	return path, !slices.Contains(p.Effects.Removed, path)
}
