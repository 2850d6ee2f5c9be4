package check

import (
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/render/check/certs"
	"github.com/imgforge/imgforge/render/check/kubernetes"
	"github.com/imgforge/imgforge/render/check/model"
)

// Rules are all the rules.
var Rules = append(slices.Clip(UndatedRules), kubernetes.CheckEndOfLife)

// UndatedRules leave out the one rule that every project comes to break, as time passes.
var UndatedRules = slices.Concat(hostRules, certs.Rules, kubernetes.Rules)

var hostRules = []model.Rule{
	ignitionSpec,
	programs, lineEnds,
	packagesAndReboots, kernelArguments, zincati,
	selinuxOff, selinuxLabels, containerVolumes,
	writablePaths, existingPaths, modes, homes, contents, filesystems,
	unitSyntax, unitLoads, unitNeeds, unitDependencies, enabling, orderingCycles,
	users, owners, authorizedKeys,
	keyfiles, overlappingNetworks,
}

// unless returns f as a warning if there is a reason to doubt that it matters.
func unless(doubt bool, f diag.Finding) diag.Finding {
	if doubt {
		f.Severity = diag.Warning
	}
	return f
}

// inRole returns f as a warning for a file on stock Fedora CoreOS. It is for what
// breaks the promise of a role, and may be just what another config's author wants.
func inRole(n *model.Node, f diag.Finding) diag.Finding { return unless(n.Spec == nil, f) }

// ownFiles returns the files that the user has Ignition write, without units.
func ownFiles(n *model.Node) []*model.File {
	return slices.DeleteFunc(slices.Clone(n.Files),
		func(f *model.File) bool { return f.BuiltIn || f.Entry.Kind() == ignition.KindUnit })
}

// ownUnits returns the units in which the user has a part, and that are not masked.
func ownUnits(n *model.Node) []*model.Unit {
	return slices.DeleteFunc(slices.Clone(n.Units()), func(u *model.Unit) bool { return u.BuiltIn || u.Masked })
}

// ownCalls returns the calls that the user wrote, and whose program is known.
func ownCalls(n *model.Node) []model.Call {
	return slices.DeleteFunc(slices.Clone(n.Calls()), func(c model.Call) bool { return c.BuiltIn || c.Words[0].Unknown })
}

func oneOf(name string, names ...string) bool { return slices.Contains(names, name) }

func isTrue(b *bool) bool { return b != nil && *b }
