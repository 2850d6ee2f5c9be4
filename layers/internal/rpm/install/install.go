// Package install works out what adding packages to a base would do, and what prevents it.
// Both locking and building use it, so a user learns of a problem at `imgforge lock` already.
package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/scriptlet"
)

// Package is an RPM that a role adds.
type Package struct {
	*rpm.Archive
	At       diag.Pos // where a layer asks for this package, or for NeededBy
	NeededBy string   // the package that the layer asks for, if that is not this one
	Effects  scriptlet.Effects
}

// Plan is all the packages that a role adds.
type Plan struct {
	Packages []*Package // in the order of the archives
	// Refusals are the scriptlets that cannot be reproduced and that no layer ignores. They stop
	// every format but a Containerfile.
	Refusals diag.List
}

// NewPlan follows the packages' scriptlets. It fails if the base cannot take the packages in any format.
func NewPlan(base filetree.Base, installed []*rpm.Package, definitions []layers.Layer, archives []*rpm.Archive) (Plan, error) {
	var plan Plan
	var requests, ignored []yamlfile.Text
	for _, layer := range definitions {
		requests, ignored = append(requests, layer.Packages...), append(ignored, layer.IgnoreScriptlets...)
	}
	for _, a := range archives {
		plan.Packages = append(plan.Packages, &Package{Archive: a})
	}
	assignRequests(plan.Packages, installed, requests)
	var problems diag.List
	for _, p := range plan.Packages {
		problems.Add(p.conflicts(base, installed)...)
		problems.Add(CheckModules(base, p.At, p.describe(), p.paths()...)...)
	}
	if problems.HasErrors() {
		return plan, problems
	}
	shells, _ := base.ReadFile(scriptlet.ShellsFile) // a base may lack the file
	image := scriptlet.NewImage(scriptlet.Base{Base: base, Packages: installed, Shells: string(shells)}, archives...)
	for _, p := range plan.Packages {
		var refusal *scriptlet.Refusal
		p.Effects, refusal = image.Analyze(p.Archive)
		isIgnored := slices.ContainsFunc(ignored, func(name yamlfile.Text) bool { return name.Value == p.Package.Name })
		if refusal != nil && !isIgnored {
			plan.Refusals.Add(p.explain(refusal))
		}
	}
	return plan, nil
}

func (p *Package) explain(r *scriptlet.Refusal) diag.Finding {
	return diag.Errorf(p.At, "scriptlet", "%s cannot be installed without running its scriptlets: %s",
		p.describe(), strings.Join(r.Causes, "; ")).
		WithHint("`ignoreScriptlets: [%s]` in a layer of the role builds it all the same, but loses %s. "+
			"Or build with `--format containerfile`, which has podman run them",
			p.Package.Name, strings.Join(r.Losses, "; and "))
}

func (p *Package) describe() string {
	if p.NeededBy == "" {
		return p.Package.NEVRA()
	}
	return fmt.Sprintf("%s, which %s needs,", p.Package.NEVRA(), p.NeededBy)
}

func (p *Package) paths() (paths []string) {
	for _, f := range p.Files {
		if !f.Ghost && !f.Mode.IsDir() {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// Entries returns the files that the package holds, in the form that filetree uses.
func (p *Package) Entries() (entries []filetree.Entry, err error) {
	for _, f := range p.Files {
		if f.Ghost {
			continue
		}
		e := filetree.Entry{Path: f.Path, Mode: f.Mode, User: f.Owner, Group: f.Group, Link: f.Link, HardLink: f.HardLink}
		if f.Mode.IsRegular() {
			e.Size, e.Digest = f.Size, f.Digest.Hex
		}
		if f.Caps != "" {
			if e.Caps, err = rpm.EncodeCaps(f.Caps); err != nil {
				return nil, diag.Errorf(p.At, "rpm", "package %s: %s: %v", p.Package.NEVRA(), f.Path, err).Err()
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}
