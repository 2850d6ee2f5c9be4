package build

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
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
	*rpm.Archive
	locked    lockfile.Package
	local     string
	layerName string
	source    *filetree.Source
	effects   scriptlet.Effects
	moves     map[string]string // see filetree.Layer.Moves
}

func (j *job) openPackages(ctx context.Context, b base) (packages []*addedPackage, err error) {
	var definitions []layers.Layer
	var archives []*rpm.Archive
	for _, layer := range j.plan.Layers {
		definitions = append(definitions, layer.Layer)
		for _, locked := range layer.RPMs {
			p := &addedPackage{locked: locked, layerName: layer.Name}
			if p.local, err = j.Store.RPM(ctx, locked); err != nil {
				return nil, err
			}
			// The store has checked the signature.
			if p.Archive, err = rpm.Open(p.local, locked.ID()+".rpm", rpm.Trust{AllowUnsigned: true}); err != nil {
				return nil, err
			}
			packages, archives = append(packages, p), append(archives, p.Archive)
		}
	}
	plan, err := install.NewPlan(b.FS, b.packages, definitions, archives)
	if err != nil {
		return nil, err
	}
	runsScriptlets := j.Format == imagerecord.Containerfile
	if err := plan.Refusals.Err(); err != nil && !runsScriptlets {
		return nil, err
	}
	for i, p := range packages {
		p.effects = plan.Packages[i].Effects
		p.source = &filetree.Source{
			Name: "package " + p.locked.ID(), Pos: plan.Packages[i].At, Kind: filetree.Package, Digest: p.locked.SHA256,
			Walk: j.unpacker.walker(p.layerName, p.Archive),
		}
		if p.source.Entries, err = plan.Packages[i].Entries(); err != nil {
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

// changeOwnFiles removes and edits the package's files as its scriptlets would.
func (p *addedPackage) changeOwnFiles() error {
	p.source.Entries = slices.DeleteFunc(p.source.Entries,
		func(e filetree.Entry) bool { return slices.Contains(p.effects.Removed, e.Path) })
	if len(p.effects.Edits) == 0 {
		return nil
	}
	edited := map[string]string{}
	err := p.Walk(func(f *rpm.File, body io.Reader) error {
		if !slices.ContainsFunc(p.effects.Edits, func(edit scriptlet.Edit) bool { return edit.Path == f.Path }) {
			return nil
		}
		text, err := io.ReadAll(body)
		edited[f.Path] = string(text)
		return err
	})
	if err != nil {
		return err
	}
	for _, edit := range p.effects.Edits {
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
	return path, !slices.Contains(p.effects.Removed, path)
}
