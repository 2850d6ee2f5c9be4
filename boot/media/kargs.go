package media

import (
	"regexp"
	"slices"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/kargs"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/redact"
)

// argumentsFor returns the role's kernel arguments, then the config's (if there is one), then the extra ones.
// If a boot lacked one of the config's, Ignition would reboot a disk, and fail a live boot.
func argumentsFor(role *profiles.Role, config *ignition.Config, extra kargs.List) kargs.Change {
	return withRoleArguments(role, settings(config).KernelArguments, extra)
}

// withRoleArguments puts the role's kernel arguments before a config's own, and the extra ones after them.
func withRoleArguments(role *profiles.Role, own kargs.Change, extra kargs.List) kargs.Change {
	own.Add = kargs.List(profiles.Strings(role.Settings.KernelArguments)).With(own.Add).With(extra)
	return own
}

// sharedArguments returns the kernel arguments that all the nodes' configs have, and the names of the nodes that have more.
func sharedArguments(w *render.Workspace, nodes []*profiles.Node) (shared kargs.Change, others []string, err error) {
	var all []kargs.Change
	for i, n := range nodes {
		config, err := w.KernelArguments(n)
		if err != nil {
			return shared, nil, err
		}
		own := settings(config).KernelArguments
		all = append(all, own)
		if i == 0 {
			shared = kargs.Change{Add: slices.Clone(own.Add), Remove: slices.Clone(own.Remove)}
		}
		shared.Add = slices.DeleteFunc(shared.Add, func(a string) bool { return !slices.Contains(own.Add, a) })
		shared.Remove = slices.DeleteFunc(shared.Remove, func(a string) bool { return !slices.Contains(own.Remove, a) })
	}
	for i, own := range all {
		if len(own.Add)+len(own.Remove) > len(shared.Add)+len(shared.Remove) {
			others = append(others, nodes[i].Output())
		}
	}
	return shared, others, nil
}

// iscsiLogin matches dracut's netroot=iscsi:USER:PASSWORD@SERVER.
var iscsiLogin = regexp.MustCompile(`(=iscsi:).*@`)

func hideSecret(argument string) string {
	return redact.Text(iscsiLogin.ReplaceAllString(argument, "${1}"+redact.Hidden+"@"))
}

// HoldsSecret reports whether any of the kernel arguments looks like a password, a token or a key.
func HoldsSecret(arguments kargs.List) bool {
	return slices.ContainsFunc(arguments, func(argument string) bool { return hideSecret(argument) != argument })
}
