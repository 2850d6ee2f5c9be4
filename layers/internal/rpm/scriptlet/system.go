package scriptlet

import (
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/kmod"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// system is the image as one package's scripts find it, and as they leave it.
type system struct {
	image    *Image
	own      *rpm.Archive
	unpacked bool             // the package's own files are there
	made     map[string]*file // by resolved path
	declared map[string]bool  // "user(NAME)" and "group(NAME)"
	effects  Effects
}

func newSystem(image *Image, own *rpm.Archive) *system {
	sys := &system{image: image, own: own, made: map[string]*file{}, declared: map[string]bool{}}
	if _, ok := image.base.Entries[ShellsFile]; ok {
		sys.made[ShellsFile] = textFile(image.base.Shells)
	}
	return sys
}

// result is how a program ends. A script may read its output only if that is known.
type result struct {
	status      int
	output      string
	outputKnown bool
}

func printed(status int, output string) result { return result{status, output, true} }

// tools are the programs that every base is assumed to have. The method call knows what each of them does.
var tools = strings.Fields(`systemctl systemd-update-helper systemd-sysusers systemd-tmpfiles systemd-sysctl systemd-binfmt
	systemd-hwdb systemd-sysv-convert systemd-detect-virt udevadm ldconfig getent id useradd groupadd usermod gpasswd
	alternatives update-alternatives depmod`)

// program returns the bare name of a program in one of the system's folders.
func program(name string) string {
	dir, base := path.Split(name)
	if slices.Contains([]string{"/bin/", "/sbin/", "/lib/systemd/"}, strings.TrimPrefix(dir, "/usr")) {
		return base
	}
	return name
}

// call follows one run of a program. It returns errUnknown if it cannot tell what the program would do.
func (sys *system) call(name string, args []string, input string) (result, error) {
	name = program(name)
	switch name {
	case ":", "true":
		return printed(0, ""), nil
	case "false":
		return printed(1, ""), nil
	case "[":
		if len(args) > 0 && args[len(args)-1] == "]" {
			return sys.call("test", args[:len(args)-1], input)
		}
	case "test":
		ok, err := sys.test(args)
		return printed(statusOf(ok), ""), err
	case "command":
		if len(args) == 2 && args[0] == "-v" {
			return sys.which(args[1])
		}
	case "which":
		if len(args) == 1 {
			return sys.which(args[0])
		}
	case "echo":
		return echo(args), nil
	case "printf":
		return result{}, nil
	case "cat":
		text, err := sys.read(args, input)
		return printed(0, text), err
	case "grep":
		return sys.grep(args, input)
	case "sed":
		return result{}, sys.sed(args)
	case "touch", "mkdir", "rmdir", "rm", "mv", "chown", "chmod", "readlink":
		return sys.fileCommand(name, args)
	case "alternatives", "update-alternatives":
		return sys.alternatives(args)
	case "ldconfig":
		if len(operands(args)) == 0 {
			return result{}, nil
		}
	case "systemctl":
		return sys.systemctl(args)
	case "systemd-update-helper":
		return result{}, sys.updateHelper(args)
	case "systemd-tmpfiles":
		// The boot applies the package's tmpfiles.d files. Lines that only the script has, on its input, would be lost.
		if input == "" || slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--replace") }) {
			return result{}, nil
		}
	case "systemd-sysctl", "systemd-binfmt", "systemd-sysv-convert", "systemd-hwdb", "udevadm", "restorecon", "umask":
		return result{}, nil // the boot does it, or it has no meaning in an image
	case "depmod": // a build indexes every module that it adds
		return result{}, nil
	case "uname":
		if kernel := kmod.Release(sys.image.base.Base); slices.Equal(args, []string{"-r"}) && kernel != "" {
			return printed(0, kernel+"\n"), nil
		}
	case "systemd-detect-virt":
		if len(args) == 0 {
			return printed(1, "none\n"), nil
		} else if !slices.Contains(args, "--chroot") && !slices.Contains(args, "-r") {
			return result{status: 1}, nil
		}
	case "killall", "pkill", "pgrep", "pidof": // no process runs
		return printed(1, ""), nil
	case "dbus-send": // no bus runs, and a bus reads its configuration when it starts
		if slices.Contains(args, "org.freedesktop.DBus.ReloadConfig") {
			return result{status: 1}, nil
		}
	default:
		return sys.accountCommand(name, args, input)
	}
	return result{}, errUnknown
}

func (sys *system) which(name string) (result, error) {
	places := []string{"/usr/bin/" + name, "/usr/sbin/" + name}
	if strings.Contains(name, "/") {
		places = []string{name}
	}
	for _, place := range places {
		if found, err := sys.testFile("-x", place); found || err != nil {
			return printed(0, place+"\n"), err
		}
	}
	return printed(1, ""), nil
}

// operands returns the arguments that are not options.
func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// add appends item unless the list has it.
func add(list *[]string, item string) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}
