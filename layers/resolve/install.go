package resolve

import (
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/install"
	"github.com/imgforge/imgforge/layers/lockfile"
)

// planInstall makes the same checks as a build, and records what each package puts on a node. A scriptlet that a
// build would refuse is only a warning here, as the role can still be built from a Containerfile.
func (r *resolver) planInstall(wanted role, packages []lockfile.Package, archives []*rpm.Archive) error {
	plan, err := install.NewPlan(r.base.root, r.base.packages, wanted.layers, archives)
	if err != nil {
		return err
	}
	r.warnOfBuild(plan.Refusals)
	return inParallel(len(packages), func(i int) (err error) {
		packages[i].Brings, err = packageContents(plan.Packages[i])
		return withPosition(err, plan.Packages[i].At)
	})
}

// warnOfModules warns of kernel modules in the layers that are not for the kernel of a newly chosen OS.
func (r *resolver) warnOfModules(wanted role) {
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

func (r *resolver) warnOfBuild(problems diag.List) {
	for _, f := range problems {
		f.Severity, f.Message = diag.Warning, "`build` will stop here: "+f.Message
		r.warnings.Add(f)
	}
}
