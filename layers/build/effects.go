package build

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// scriptletFiles returns the files that give a node the accounts, enabled units and library links
// that the package's scriptlets would have made.
func (p *addedPackage) scriptletFiles(base filetree.Base) (sources []*filetree.Source) {
	if len(p.Effects.Sysusers) > 0 {
		// systemd-sysusers takes the first file that names an account. The prefix zz- lets the package's own file win.
		name := "/usr/lib/sysusers.d/zz-imgforge-" + p.Archive.Package.Name + ".conf"
		sources = append(sources, filetree.Generated(name, 0o644, strings.Join(p.Effects.Sysusers, "\n")+"\n"))
	}
	if len(p.Effects.Enable) > 0 {
		name := "/usr/lib/systemd/system-preset/10-imgforge-" + p.Archive.Package.Name + ".preset"
		sources = append(sources, filetree.Generated(name, 0o644, presets(p.Effects.Enable)))
	}
	return append(sources, p.libraryLinks(base)...)
}

func presets(units []string) (text string) {
	for _, unit := range units {
		// For a template's instance, a preset has the form "enable getty@.service tty1".
		if template, rest, ok := strings.Cut(unit, "@"); ok && !strings.HasPrefix(rest, ".") {
			unit = template + "@" + path.Ext(rest) + " " + strings.TrimSuffix(rest, path.Ext(rest))
		}
		text += "enable " + unit + "\n"
	}
	return text
}

// libraryLinks makes the links, from libfoo.so.1 to libfoo.so.1.2, that a
// package leaves to ldconfig.
func (p *addedPackage) libraryLinks(base filetree.Base) (sources []*filetree.Source) {
	for _, provide := range p.Archive.Package.Provides {
		soname, _, _ := strings.Cut(provide.Name, "()")
		named := func(e filetree.Entry) bool { return path.Base(e.Path) == soname }
		if !strings.Contains(soname, ".so") || slices.ContainsFunc(p.source.Entries, named) {
			continue
		}
		for _, e := range p.source.Entries {
			dir, file := path.Split(e.Path)
			link, _ := base.Resolve(dir + soname)
			if _, taken := base.Entries[link]; e.Mode.IsRegular() && strings.HasPrefix(file, soname+".") && !taken {
				sources = append(sources, filetree.Symlink(dir+soname, file))
				break
			}
		}
	}
	return sources
}

// linkerUnit runs ldconfig after extensions are merged. systemd's own ldconfig.service is not
// enough: it is not ordered after the merge, and it runs only when /etc is new.
const linkerUnit = `[Unit]
Description=Add the image's library folders to the dynamic linker's cache
DefaultDependencies=no
After=local-fs.target systemd-sysext.service systemd-tmpfiles-setup.service ldconfig.service
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/ldconfig -X
`

// linkerCache returns linkerUnit if a source adds a library folder to /etc/ld.so.conf.d. The
// dynamic linker finds /usr/lib64 without its cache, but no other folder.
func linkerCache(sources []*filetree.Source) []*filetree.Source {
	for _, source := range sources {
		if slices.ContainsFunc(source.Entries, func(e filetree.Entry) bool { return path.Dir(e.Path) == "/etc/ld.so.conf.d" }) {
			return filetree.EnabledUnit("imgforge-ldconfig.service", "sysinit.target", linkerUnit)
		}
	}
	return nil
}

// withAccounts returns the base with the accounts that packages make with a fixed ID. If anyOwner is set, every other
// owner of a packaged file counts as known too. That is for a Containerfile, in which rpm itself sets the owners.
func withAccounts(base filetree.Base, packages []*addedPackage, anyOwner bool) filetree.Base {
	base.Users, base.Groups = maps.Clone(base.Users), maps.Clone(base.Groups)
	add := func(ids map[string]int, name, id string) {
		if _, have := ids[name]; !have {
			if n, err := strconv.ParseUint(id, 10, 31); err == nil {
				ids[name] = int(n)
			}
		}
	}
	for _, p := range packages {
		for _, line := range p.Effects.Sysusers {
			switch f := strings.Fields(line); {
			case len(f) < 3:
			case f[0] == "g":
				add(base.Groups, f[1], f[2])
			case f[0] == "u" || f[0] == "u!":
				uid, _, otherGroup := strings.Cut(f[2], ":")
				add(base.Users, f[1], uid)
				if !otherGroup {
					add(base.Groups, f[1], uid)
				}
			}
		}
		for _, e := range p.source.Entries {
			if anyOwner {
				add(base.Users, e.User, "0")
				add(base.Groups, e.Group, "0")
			}
		}
	}
	return base
}
