package scriptlet

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	systemctlOptions = strings.Fields("--no-reload --quiet -q --now --system --no-block --global")
	// systemctl ignores these where no systemd runs.
	runtimeVerbs = strings.Fields(`daemon-reload daemon-reexec start stop restart try-restart condrestart reload
		reload-or-restart try-reload-or-restart reload-or-try-restart reset-failed`)
)

func (sys *system) systemctl(args []string) (result, error) {
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") && !slices.Contains(systemctlOptions, arg) {
			return result{}, errUnknown
		}
	}
	words := operands(args)
	if len(words) == 0 {
		return result{}, errUnknown
	}
	verb, units, user := words[0], words[1:], slices.Contains(args, "--global")
	state := func(status int, name string) (result, error) {
		if slices.Contains(args, "--quiet") || slices.Contains(args, "-q") {
			return printed(status, ""), nil
		}
		return printed(status, strings.Repeat(name+"\n", max(len(units), 1))), nil
	}
	switch {
	case slices.Contains(runtimeVerbs, verb):
		return result{}, nil
	case verb == "preset" && user:
		return result{}, addUnits(&sys.effects.UserPresets, units)
	case user:
	case verb == "preset":
		return result{}, addUnits(&sys.effects.Presets, units)
	case verb == "enable":
		return result{}, addUnits(&sys.effects.Enable, units)
	case verb == "is-active":
		return state(3, "inactive")
	case verb == "is-failed":
		return state(1, "inactive")
	case verb == "is-system-running":
		return state(1, "offline")
	case verb == "status":
		return result{status: 3}, nil
	case verb == "is-enabled" && len(units) == 1 && slices.Contains(sys.effects.Enable, withSuffix(units[0])):
		return state(0, "enabled")
	// Presets decide at the first boot whether a unit of the image is enabled. So is-enabled has
	// no answer yet for such a unit, and disabling it here would not last. Both are refused.
	case slices.ContainsFunc(units, sys.mayHaveUnit):
	case verb == "is-enabled":
		return state(4, "not-found")
	case verb == "disable":
		return result{status: 1}, nil
	}
	return result{}, errUnknown
}

func (sys *system) mayHaveUnit(unit string) bool {
	if !unitName.MatchString(unit) {
		return true
	}
	names := []string{withSuffix(unit)}
	if template, _, isInstance := strings.Cut(unit, "@"); isInstance {
		names = append(names, template+"@"+path.Ext(names[0]))
	}
	for _, name := range names {
		for _, dir := range []string{"/usr/lib/systemd/system/", "/etc/systemd/system/"} {
			if f, err := sys.lstat(dir + name); f != nil || err != nil {
				return true
			}
		}
	}
	return false
}

func (sys *system) updateHelper(args []string) error {
	switch {
	case len(args) == 0:
	case args[0] == "install-system-units":
		return addUnits(&sys.effects.Presets, args[1:])
	case args[0] == "install-user-units":
		return addUnits(&sys.effects.UserPresets, args[1:])
	case strings.HasPrefix(args[0], "mark-"), strings.HasPrefix(args[0], "system-re"), strings.HasPrefix(args[0], "user-re"):
		return nil // these verbs only reload or restart units, or mark them for that
	}
	return errUnknown
}

var (
	unitName   = regexp.MustCompile(`^[\w:.@\\-]+$`)
	unitSuffix = regexp.MustCompile(`\.(service|socket|target|timer|path|mount|automount|swap|slice)$`)
)

func addUnits(list *[]string, units []string) error {
	for _, unit := range units {
		if !unitName.MatchString(unit) {
			return errUnknown
		}
		add(list, withSuffix(unit))
	}
	return nil
}

func withSuffix(unit string) string {
	if unitSuffix.MatchString(unit) {
		return unit
	}
	return unit + ".service"
}
