package resolve

import (
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/install"
	"github.com/imgforge/imgforge/layers/lockfile"
)

// planInstall asks what a build would, and records what each package brings. A
// refused scriptlet is only a warning, as a Containerfile can be built all the same.
func (r *run) planInstall(wanted role, packages []lockfile.Package, archives []*rpm.Archive) error {
	plan, err := install.NewPlan(r.base.root, r.base.packages, wanted.layers, archives)
	if err != nil {
		return err
	}
	r.warnOfBuild(plan.Refusals)
	return inParallel(len(packages), func(i int) (err error) {
		packages[i].Brings, err = packageContents(plan.Packages[i])
		return located(err, plan.Packages[i].At)
	})
}

// warnOfModules finds the layers' own modules that a newly chosen OS leaves behind.
func (r *run) warnOfModules(wanted role) {
	if r.base == nil {
		return
	}
	for _, layer := range wanted.layers {
		for _, f := range layer.Files {
			r.warnOfBuild(install.CheckModules(r.base.root, f.Pos, "layer "+layer.Name, f.Path))
		}
		for _, d := range layer.Downloads {
			r.warnOfBuild(install.CheckModules(r.base.root, d.Pos, "layer "+layer.Name, d.Path))
		}
	}
}

func (r *run) warnOfBuild(problems diag.List) {
	for _, f := range problems {
		f.Severity, f.Message = diag.Warning, "`build` will stop here: "+f.Message
		r.warnings.Add(f)
	}
}
