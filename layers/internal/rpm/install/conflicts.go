package install

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/kmod"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// conflicts reports each of the base's packages that has a different file at one of p's paths. A
// conflict with a file that no package owns is found later, when the build adds p to its tree.
func (p *Package) conflicts(base filetree.Base, installed []*rpm.Package) (problems diag.List) {
	entries, _ := p.Entries() // the build reports this error
	clashing, names := map[string]bool{}, map[string]bool{}
	for _, e := range entries {
		name := base.RealPath(e.Path)
		if _, taken := base.Entries[name]; taken && !e.Mode.IsDir() && clashes(base, e) {
			clashing[name], names[path.Base(name)] = true, true
		}
	}
	if len(clashing) == 0 {
		return nil
	}
	for _, owner := range installed {
		shared := map[string]bool{}
		for _, name := range owner.Files {
			if names[path.Base(name)] && clashing[base.RealPath(name)] {
				shared[base.RealPath(name)] = true
			}
		}
		if len(shared) == 0 {
			continue
		}
		files := slices.Sorted(maps.Keys(shared))[0]
		if len(shared) > 1 {
			files += fmt.Sprintf(" (one of %d such files)", len(shared))
		}
		request := cmp.Or(p.NeededBy, p.Package.Name)
		problems.Add(diag.Errorf(p.At, "file-conflict", "%s conflicts with the base's package %s, which has a different %s",
			p.describe(), owner.NEVRA(), files).
			WithHint("the base's packages are never replaced: remove %s from the layer, and see whether %s has what you need",
				request, owner.Name))
	}
	return problems
}

// clashes reports whether e conflicts with the base. It adds e to an empty tree, because the
// tree has the rules for which files may be shared and which are left out.
func clashes(base filetree.Base, e filetree.Entry) bool {
	tree := filetree.New(base)
	tree.Add("", &filetree.Source{Kind: filetree.Package, Entries: []filetree.Entry{e}})
	return errors.Is(tree.Err(), filetree.ErrConflict)
}

// CheckModules reports the first of paths that is a module for a kernel other than the base's. owner is for the message.
func CheckModules(base filetree.Base, at diag.Pos, owner string, paths ...string) diag.List {
	kernel := kmod.Release(base)
	for _, name := range paths {
		if release, _, ok := kmod.Locate(base.RealPath(name)); ok && (release != kernel || kernel == "") {
			return diag.List{WrongKernel(at, kernel, fmt.Sprintf("%s has the module %s", owner, name))}
		}
	}
	return nil
}

// WrongKernel is the finding for a module that the base's kernel would never load.
func WrongKernel(at diag.Pos, kernel, subject string) diag.Finding {
	if kernel == "" {
		return diag.Errorf(at, "kernel-module", "%s, but the base image has no kernel in %s", subject, kmod.Root)
	}
	return diag.Errorf(at, "kernel-module", "%s, but the base's kernel is %s", subject, kernel).
		WithHint("use a module that was built for that kernel and lies in %s/%s, "+
			"or set os.release to a release with the module's kernel", kmod.Root, kernel)
}
