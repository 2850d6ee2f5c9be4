package scriptlet

import (
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/lazy"
	"github.com/imgforge/imgforge/internal/rpm"
)

// system is the image as a package's scripts would find it: it has the files of
// the installed packages, and is not booted.
type system struct {
	own      *rpm.Package
	others   []*rpm.Package
	unpacked bool            // the package's own files are there
	markers  map[string]bool // files by which one script tells the next
	declared map[string]bool // "user(NAME)" and "group(NAME)"
	effects  Effects
}

func newSystem(own *rpm.Package, installed []*rpm.Package) *system {
	others := slices.DeleteFunc(slices.Clone(installed), func(p *rpm.Package) bool { return p.Name == own.Name })
	return &system{own: own, others: others, markers: map[string]bool{}, declared: map[string]bool{}}
}

// tools are the programs that call knows, which every base is taken to have.
var tools = strings.Fields(`systemctl systemd-update-helper systemd-sysusers systemd-tmpfiles systemd-sysctl systemd-binfmt
	systemd-hwdb systemd-sysv-convert udevadm ldconfig getent id useradd groupadd usermod gpasswd`)

// program returns the bare name of a program in one of the system's folders.
func program(name string) string {
	if dir, base := path.Split(merged(name)); dir == "/usr/bin/" || dir == "/usr/lib/systemd/" {
		return base
	}
	return name
}

// merged returns the one name of a path in a merged /usr.
func merged(name string) string {
	for _, move := range [][2]string{{"/bin/", "/usr/bin/"}, {"/sbin/", "/usr/bin/"}, {"/usr/sbin/", "/usr/bin/"}, {"/lib/", "/usr/lib/"}, {"/lib64/", "/usr/lib64/"}} {
		if rest, ok := strings.CutPrefix(name, move[0]); ok {
			return move[1] + rest
		}
	}
	return name
}

func (sys *system) exists(name string) bool {
	name = merged(path.Clean(name))
	if sys.markers[name] || slices.Contains(tools, program(name)) {
		return true
	}
	if strings.HasPrefix(name, "/run/") {
		return false
	}
	has := func(p *rpm.Package) bool {
		return slices.ContainsFunc(p.Files, func(file string) bool {
			rest, ok := strings.CutPrefix(merged(file), name)
			return ok && (rest == "" || rest[0] == '/')
		})
	}
	return sys.unpacked && has(sys.own) || slices.ContainsFunc(sys.others, has)
}

func (sys *system) call(name string, args []string, input string) (bool, error) {
	switch name = program(name); name {
	case ":", "true", "echo", "printf":
		return true, nil
	case "false":
		return false, nil
	case "exit":
		if len(args) > 0 && args[0] != "0" {
			return false, errUnknown
		}
		return true, errExit
	case "test":
		return sys.test(args)
	case "[":
		if len(args) > 0 && args[len(args)-1] == "]" {
			return sys.test(args[:len(args)-1])
		}
	case "command":
		if len(args) == 2 && args[0] == "-v" {
			return sys.exists("/usr/bin/" + program(args[1])), nil
		}
	case "ldconfig":
		if len(operands(args)) == 0 {
			sys.effects.Ldconfig = true
			return true, nil
		}
	case "systemctl":
		return true, sys.systemctl(args)
	case "systemd-update-helper":
		return true, sys.updateHelper(args)
	case "systemd-sysctl", "systemd-binfmt", "systemd-sysv-convert", "systemd-hwdb", "udevadm":
		return true, nil // the boot does it, or it has no meaning in an image
	case "systemd-tmpfiles": // the boot does it, for lines that the package also ships
		if input == "" || slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--replace") }) {
			return true, nil
		}
	case "touch", "mkdir", "rm":
		return true, sys.mark(operands(args), name != "rm")
	default:
		return sys.accountCommand(name, args, input)
	}
	return false, errUnknown
}

func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// markerPath matches where openSUSE's macros keep their notes.
var markerPath = lazy.MustCompile(`^(/run/systemd/rpm|/var/lib/systemd/migrated)(/|$)|^/run/rpm-`)

func (sys *system) mark(paths []string, present bool) error {
	for _, name := range paths {
		if name = path.Clean(name); !markerPath.MatchString(name) {
			return errUnknown
		}
		sys.markers[name] = present
	}
	return nil
}

func (sys *system) systemctl(args []string) error {
	user := false
	for _, arg := range args {
		switch {
		case arg == "--global":
			user = true
		case strings.HasPrefix(arg, "-") && !slices.Contains([]string{"--no-reload", "--quiet", "-q", "--now", "--system", "--no-block"}, arg):
			return errUnknown
		}
	}
	words := operands(args)
	switch {
	case len(words) == 0:
	case words[0] == "preset" && user:
		return addUnits(&sys.effects.UserPresets, words[1:])
	case words[0] == "preset":
		return addUnits(&sys.effects.Presets, words[1:])
	case words[0] == "enable" && !user:
		return addUnits(&sys.effects.Enable, words[1:])
	case slices.Contains([]string{"daemon-reload", "daemon-reexec", "start", "stop", "restart", "try-restart", "condrestart", "reload", "reload-or-restart", "try-reload-or-restart"}, words[0]):
		return nil // systemctl ignores these where no systemd runs
	}
	return errUnknown
}

func (sys *system) updateHelper(args []string) error {
	switch {
	case len(args) == 0:
	case args[0] == "install-system-units":
		return addUnits(&sys.effects.Presets, args[1:])
	case args[0] == "install-user-units":
		return addUnits(&sys.effects.UserPresets, args[1:])
	case strings.HasPrefix(args[0], "mark-"), strings.HasPrefix(args[0], "system-re"), strings.HasPrefix(args[0], "user-re"):
		return nil // notes for later, reloads and restarts
	}
	return errUnknown
}

var (
	unitName   = lazy.MustCompile(`^[\w:.@\\-]+$`)
	unitSuffix = lazy.MustCompile(`\.(service|socket|target|timer|path|mount|automount|swap|slice)$`)
)

func addUnits(list *[]string, units []string) error {
	for _, unit := range units {
		if !unitName.MatchString(unit) {
			return errUnknown
		}
		if !unitSuffix.MatchString(unit) {
			unit += ".service"
		}
		add(list, unit)
	}
	return nil
}

func add(list *[]string, item string) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}
