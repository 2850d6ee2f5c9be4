package scriptlet

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// ShellsFile lists the login shells. It is the one file of the base that a script may add to.
const ShellsFile = "/etc/shells"

var (
	// markerPath matches the folders in which one script leaves marker files for the next. An
	// image does not need to keep those files.
	markerPath = regexp.MustCompile(`^(/run/systemd/rpm|/var/lib/systemd/migrated|/var/lib/rpm-state)(/|$)|^/run/rpm-`)
	shellPath  = regexp.MustCompile(`^/[\w./+-]+$`)
)

// isShells matches ShellsFile, and the names under which scripts prepare its next version.
func isShells(name string) bool {
	return path.Dir(name) == "/etc" && (name == ShellsFile || strings.HasPrefix(name, ShellsFile+"."))
}

// write replaces or extends one of the files that a script may write.
func (sys *system) write(name, text string, extend bool) error {
	f, name, err := sys.find(name, true)
	if err != nil || !isShells(name) && !markerPath.MatchString(name) || f != sys.made[name] || f != nil && !f.Mode.IsRegular() {
		return errUnknown
	}
	if f != nil && extend {
		text = f.text + text
	}
	if len(text) > maxValue {
		return errUnknown
	}
	sys.made[name] = textFile(text)
	return nil
}

// read returns the contents of files that a script may write, or else the input.
func (sys *system) read(names []string, input string) (string, error) {
	if len(names) == 0 {
		return input, nil
	}
	f, name, err := sys.find(names[0], true)
	if err != nil || len(names) > 1 || f == nil || f != sys.made[name] || !f.Mode.IsRegular() {
		return "", errUnknown
	}
	return f.text, nil
}

// finishShells turns what the scripts have made of ShellsFile into lines to add.
func (sys *system) finishShells() error {
	for _, name := range slices.Sorted(maps.Keys(sys.made)) {
		if isShells(name) && name != ShellsFile {
			return fmt.Errorf("its scriptlets leave %s behind", name)
		}
	}
	if sys.made[ShellsFile] == nil {
		return nil
	}
	added, onlyAdded := strings.CutPrefix(sys.made[ShellsFile].text, sys.image.base.Shells)
	for line := range strings.Lines(added) {
		onlyAdded = onlyAdded && shellPath.MatchString(strings.TrimSuffix(line, "\n"))
	}
	if !onlyAdded {
		return errors.New("its scriptlets do more to " + ShellsFile + " than add shells")
	}
	for _, shell := range strings.Fields(added) {
		add(&sys.effects.Shells, shell)
	}
	return nil
}

// fileOptions are the letters of the options that fileCommand knows.
var fileOptions = map[string]string{"touch": "c", "mkdir": "p", "rm": "frRv", "mv": "fZ", "chown": "R", "readlink": "ef"}

// fileCommand follows touch, mkdir, rm and their like. It accepts a command only if the command changes
// nothing, changes only marker files and ShellsFile, or removes one of the package's own files.
func (sys *system) fileCommand(name string, args []string) (result, error) {
	options := ""
	for _, arg := range args {
		if letters, ok := strings.CutPrefix(strings.Replace(arg, "--no-create", "-c", 1), "-"); ok {
			options += letters
		}
	}
	paths := operands(args)
	if strings.Trim(options, fileOptions[name]) != "" || len(paths) == 0 {
		return result{}, errUnknown
	}
	switch {
	case name == "readlink" && len(paths) == 1:
		return sys.readlink(paths[0], options)
	case name == "mv" && len(paths) == 2 && isShells(paths[0]) &&
		paths[0] != ShellsFile && paths[1] == ShellsFile && sys.made[paths[0]] != nil:
		sys.made[ShellsFile] = sys.made[paths[0]]
		delete(sys.made, paths[0])
		return result{}, nil
	case name == "chown" || name == "chmod":
		return result{}, sys.checkUnchanged(name, paths[0], paths[1:], options == "R")
	}
	var r result
	for _, p := range paths {
		f, p, err := sys.find(p, name == "touch" || name == "mkdir")
		scratch := markerPath.MatchString(p) || isShells(p) && p != ShellsFile
		switch removes := name == "rm" || name == "rmdir"; {
		case err != nil:
		case name == "touch" && (f != nil || options == "c"): // every file of an image has the same time
		case name == "touch":
			err = sys.write(p, "", true)
		case name == "mkdir" && f != nil:
			r.status = max(r.status, statusOf(f.Mode.IsDir() && options == "p"))
		case name == "mkdir" && markerPath.MatchString(p):
			for ; markerPath.MatchString(p); p = path.Dir(p) {
				sys.made[p] = folder()
			}
		case removes && f == nil:
			r.status = max(r.status, statusOf(strings.Contains(options, "f")))
		case removes && scratch && f == sys.made[p]:
			r.status = max(r.status, sys.remove(p, strings.ContainsAny(options, "rR")))
		case name == "rm" && f.from == sys.own && !f.Mode.IsDir() && len(sys.image.added[p]) == 1:
			add(&sys.effects.Removed, f.Path)
		default:
			err = errUnknown
		}
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

// remove forgets something that a script has made, and returns the command's status.
func (sys *system) remove(name string, recursive bool) int {
	for other := range sys.made {
		if strings.HasPrefix(other, name+"/") && !recursive {
			return 1
		}
	}
	maps.DeleteFunc(sys.made, func(other string, _ *file) bool { return distro.Under(other, name) })
	return 0
}

func (sys *system) readlink(name, options string) (result, error) {
	f, resolved, err := sys.find(name, options != "")
	switch {
	case err != nil, f == nil && options == "f": // for a missing file, the result of -f depends on its folders
		return result{}, errUnknown
	case f == nil, options == "" && f.Link == "":
		return printed(1, ""), nil
	case options == "":
		return printed(0, f.Link+"\n"), nil
	}
	return printed(0, resolved+"\n"), nil
}

// checkUnchanged accepts a chown or chmod of packaged files that already have that owner or mode.
func (sys *system) checkUnchanged(command, value string, names []string, recursive bool) error {
	same := func(f *file) bool {
		if command == "chown" {
			return value == f.Owner || value == f.Owner+":"+f.Group
		}
		mode, err := strconv.ParseUint(value, 8, 12)
		return err == nil && uint32(mode) == filetree.Entry{Mode: f.Mode}.Permissions()
	}
	for _, name := range names {
		f, name, err := sys.find(name, true)
		if err != nil || f == nil || f.from == nil || !same(f) {
			return errUnknown
		}
		if !recursive {
			continue
		}
		for inside, files := range sys.image.added {
			if distro.Under(inside, name) && slices.ContainsFunc(files, func(f *file) bool { return !f.Ghost && !same(f) }) {
				return errUnknown
			}
		}
	}
	return nil
}
