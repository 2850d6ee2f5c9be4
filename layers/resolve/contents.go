package resolve

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/install"
	"github.com/imgforge/imgforge/layers/internal/rpm/rpmdb"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/store"
)

// base is what locking needs to know of the OS image.
type base struct {
	versionID string
	root      filetree.Base
	packages  []*rpm.Package // nil without an RPM database
	contents  lockfile.Contents
}

func (b *base) has(dep rpm.Dep) bool {
	return !dep.Rich() && slices.ContainsFunc(b.packages, func(p *rpm.Package) bool { return p.Self().Overlaps(dep) })
}

func (r *run) readBase(ctx context.Context) (*base, error) {
	if r.base != nil {
		return r.base, nil
	}
	image, err := store.New(r.client, r.spec, r.lock).Base(ctx)
	if err != nil {
		return nil, err
	}
	var layers []string
	for _, layer := range image.Layers {
		layers = append(layers, layer.Path)
	}
	scratch, err := os.MkdirTemp("", "imgforge-base-")
	if err != nil {
		return nil, err
	}
	r.scratch = append(r.scratch, scratch)
	root, err := filetree.ReadBase(ctx, layers, scratch)
	if err != nil {
		return nil, err
	}
	b := &base{root: root, versionID: root.OSRelease["VERSION_ID"]}
	if database := root.RPMDB(); database != "" {
		if b.packages, err = rpmdb.Read(database); err != nil {
			return nil, err
		}
	}
	b.contents, r.base = baseContents(root, b.packages), b
	return b, nil
}

// inventory gathers Contents.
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
			if strings.Count(name, "/") <= 2 && !filetree.Under(name, "/etc") &&
				(resolved.Mode.IsDir() || filetree.Under(target, "/var")) {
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
	for user := range root.Users {
		found.users = append(found.users, user)
	}
	for group := range root.Groups {
		found.groups = append(found.groups, group)
	}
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
	// Executable files there are not for running on the node.
	notPrograms = []string{"/sysroot", "/usr/lib/.build-id", "/usr/lib/modules",
		"/usr/lib/dracut", "/usr/lib/firmware", "/usr/share/doc"}
)

// addFile takes a link's mode to mean that its target is unknown.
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
	case slices.ContainsFunc(notPrograms, func(top string) bool { return filetree.Under(name, top) }):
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
	contents := lockfile.Contents{Units: words(v.units),
		UserUnits: words(v.userUnits), Users: words(v.users), Groups: words(v.groups)}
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
