package resolve

import (
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/install"
	"github.com/imgforge/imgforge/layers/lockfile"
)

// inventory collects the programs, units and accounts of a base image or a package.
type inventory struct {
	programs                        map[string][]string
	units, userUnits, users, groups []string
}

func baseContents(root filetree.Base, packages []*rpm.Package) lockfile.Contents {
	var found inventory
	var links map[string]string
	for name, entry := range root.Entries {
		if entry.IsSymlink() {
			target, _ := root.Resolve(name)
			resolved, exists := root.Entries[target]
			// /var is empty in an image, so a link into it leads nowhere yet.
			if strings.Count(name, "/") <= 2 && !distro.Under(name, "/etc") &&
				(resolved.Mode.IsDir() || distro.Under(target, "/var")) {
				if links == nil {
					links = map[string]string{}
				}
				links[name] = target
			}
			if exists {
				entry = resolved
			}
		}
		found.addFile(name, entry.Mode)
	}
	found.users, found.groups = slices.Collect(maps.Keys(root.Users)), slices.Collect(maps.Keys(root.Groups))
	for _, p := range packages {
		found.addProvided(p)
	}
	contents := found.contents()
	contents.Links = links
	return contents
}

func packageContents(a *install.Package) (lockfile.Contents, error) {
	var found inventory
	declaresUsers := false
	for _, f := range a.Files {
		if !f.Ghost && !slices.Contains(a.Effects.Removed, f.Path) {
			found.addFile(f.Path, f.Mode)
			declaresUsers = declaresUsers || isSysusers(f.Path)
		}
	}
	found.addProvided(a.Package)
	found.addSysusers(strings.Join(a.Effects.Sysusers, "\n"))
	for _, alternative := range a.Effects.Alternatives {
		for _, link := range alternative.Links() {
			found.addFile(link.Path, fs.ModeSymlink)
		}
	}
	if !declaresUsers {
		return found.contents(), nil
	}
	err := a.Walk(func(f *rpm.File, body io.Reader) error {
		if !isSysusers(f.Path) {
			return nil
		}
		text, err := io.ReadAll(io.LimitReader(body, 1<<20))
		found.addSysusers(string(text))
		return err
	})
	return found.contents(), err
}

func isSysusers(name string) bool { return strings.HasSuffix(path.Dir(name), "/lib/sysusers.d") }

var (
	unitTypes = []string{".automount", ".mount", ".path", ".service", ".slice", ".socket", ".swap", ".target", ".timer"}
	// Executable files in these folders are not programs to run on the node.
	notPrograms = []string{"/sysroot", "/usr/lib/.build-id", "/usr/lib/modules",
		"/usr/lib/dracut", "/usr/lib/firmware", "/usr/share/doc"}
)

// addFile records a file if it is a unit or a program. The mode is that of a link only if the link's target is unknown.
func (v *inventory) addFile(name string, mode fs.FileMode) {
	dir, file := path.Dir(name), path.Base(name)
	isUnit := slices.Contains(unitTypes, path.Ext(file))
	inBin := path.Base(dir) == "bin" || path.Base(dir) == "sbin"
	switch {
	case mode.IsDir():
	case isUnit && slices.Contains([]string{"/usr/lib/systemd/system", "/lib/systemd/system", "/etc/systemd/system"}, dir):
		v.units = append(v.units, file)
	case isUnit && slices.Contains([]string{"/usr/lib/systemd/user", "/lib/systemd/user", "/etc/systemd/user"}, dir):
		v.userUnits = append(v.userUnits, file)
	case strings.HasSuffix(file, ".so") || strings.Contains(file, ".so."):
	case distro.Under(name, notPrograms...):
	case mode.IsRegular() && mode&0o111 != 0, mode&fs.ModeSymlink != 0 && inBin:
		if v.programs == nil {
			v.programs = map[string][]string{}
		}
		v.programs[dir] = append(v.programs[dir], file)
	}
}

// addProvided reads the provides that RPM derives from sysusers.d files.
func (v *inventory) addProvided(p *rpm.Package) {
	for _, dep := range p.Provides {
		kind, name, _ := strings.Cut(strings.TrimSuffix(dep.Name, ")"), "(")
		switch kind {
		case "user":
			v.users = append(v.users, name)
		case "group":
			v.groups = append(v.groups, name)
		}
	}
}

func (v *inventory) addSysusers(text string) {
	for line := range strings.Lines(text) {
		fields := append(strings.Fields(strings.ReplaceAll(line, `"`, "")), "", "", "")
		switch fields[0] {
		case "u", "u!":
			v.users = append(v.users, fields[1])
			// With UID:GROUP, a user gets no group of its own name.
			if !strings.Contains(fields[2], ":") {
				v.groups = append(v.groups, fields[1])
			}
		case "g":
			v.groups = append(v.groups, fields[1])
		case "m":
			v.users, v.groups = append(v.users, fields[1]), append(v.groups, fields[2])
		}
	}
}

func (v *inventory) contents() lockfile.Contents {
	contents := lockfile.Contents{
		Units: words(v.units), UserUnits: words(v.userUnits), Users: words(v.users), Groups: words(v.groups),
	}
	for dir, files := range v.programs {
		if names := words(files); names != "" && isWord(dir) {
			if contents.Programs == nil {
				contents.Programs = map[string]lockfile.Words{}
			}
			contents.Programs[dir] = names
		}
	}
	return contents
}

func isWord(s string) bool {
	return s != "" && utf8.ValidString(s) &&
		!strings.ContainsFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
}

func words(names []string) lockfile.Words {
	names = slices.DeleteFunc(names, func(name string) bool { return !isWord(name) })
	slices.Sort(names)
	return lockfile.Words(strings.Join(slices.Compact(names), " "))
}
