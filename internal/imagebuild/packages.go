package imagebuild

import (
	"context"
	"errors"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/filetree"
	"github.com/imgforge/imgforge/internal/imagerecord"
	"github.com/imgforge/imgforge/internal/lockfile"
	"github.com/imgforge/imgforge/internal/rpm"
	"github.com/imgforge/imgforge/internal/rpm/scriptlet"
	"github.com/imgforge/imgforge/internal/yamlfile"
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
	installed := slices.Clone(b.packages)
	var ignored []yamlfile.Text
	for _, layer := range j.plan.Layers {
		ignored = append(ignored, layer.IgnoreScriptlets...)
		for _, locked := range layer.RPMs {
			p := &addedPackage{locked: locked, layerName: layer.Name}
			if p.local, err = j.Store.RPM(ctx, locked); err != nil {
				return nil, err
			}
			// The store has checked the signature.
			if p.Archive, err = rpm.Open(p.local, locked.ID()+".rpm", rpm.Trust{AllowUnsigned: true}); err != nil {
				return nil, err
			}
			if p.source, err = p.newSource(requestedAt(layer, locked.Name), j.unpacker.walker(layer.Name, p.Archive)); err != nil {
				return nil, err
			}
			packages, installed = append(packages, p), append(installed, p.Package)
		}
	}
	var refusals diag.List
	for _, p := range packages {
		p.effects, err = scriptlet.Analyze(p.Archive, installed)
		refused, isRefusal := errors.AsType[diag.List](err)
		if err != nil && !isRefusal {
			return nil, err
		}
		if j.Format != imagerecord.Containerfile && !slices.ContainsFunc(ignored, func(name yamlfile.Text) bool { return name.Value == p.Package.Name }) {
			for _, finding := range refused {
				finding.Pos = p.source.Pos
				refusals.Add(finding)
			}
		}
	}
	return packages, refusals.Err()
}

// requestedAt returns where a layer names a package, or else its list of packages.
func requestedAt(layer lockfile.PlanLayer, name string) (at diag.Pos) {
	for _, request := range slices.Backward(layer.Packages) {
		if dep, err := rpm.ParseDep(request.Value); err == nil && dep.Name == name {
			return request.Pos
		}
		at = request.Pos
	}
	return at
}

func (p *addedPackage) newSource(at diag.Pos, walk walkFunc) (*filetree.Source, error) {
	source := &filetree.Source{Name: "package " + p.locked.ID(), Pos: at, Kind: filetree.Package, Digest: p.locked.SHA256, Walk: walk}
	for _, f := range p.Files {
		if f.Ghost {
			continue
		}
		e := filetree.Entry{Path: f.Path, Mode: f.Mode, User: f.Owner, Group: f.Group, Link: f.Link, HardLink: f.HardLink}
		if f.Mode.IsRegular() {
			e.Size, e.Digest = f.Size, f.Digest.Hex
		}
		if f.Caps != "" {
			var err error
			if e.Caps, err = rpm.EncodeCaps(f.Caps); err != nil {
				return nil, diag.Errorf(at, "rpm", "%s: %s: %v", source.Name, f.Path, err).Err()
			}
		}
		source.Entries = append(source.Entries, e)
	}
	return source, nil
}

// place tells the RPM database where a packaged path is in the image.
func (p *addedPackage) place(path string) (where string, present bool) {
	if to, moved := p.moves[path]; moved {
		return to, to != ""
	}
	return path, true
}
