package scriptlet

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/alternatives"
)

var (
	alternativeName = regexp.MustCompile(`^\w[\w.+-]*$`)
	alternativePath = regexp.MustCompile(`^/[\w.+@:/-]+$`)
)

// alternatives follows Fedora's alternatives(8), which is also update-alternatives.
func (sys *system) alternatives(args []string) (result, error) {
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--verbose" || arg == "--keep-missing" })
	if len(args) < 2 {
		return result{}, errUnknown
	}
	if args[0] == "--install" {
		return result{}, sys.installAlternative(args[1:])
	}
	installed := sys.effects.Alternatives
	named := func(a alternatives.Alternative) bool { return a.Name == args[1] }
	targeted := func(a alternatives.Alternative) bool { return named(a) && len(args) > 2 && a.Target == args[2] }
	own := slices.IndexFunc(installed, targeted)
	_, inBase := sys.image.base.Entries[path.Join(alternatives.LinkDir, args[1])]
	switch verb := args[0]; {
	case verb == "--set" && len(args) == 3 && own >= 0:
		for i := range installed {
			if named(installed[i]) {
				installed[i].Chosen = i == own
			}
		}
		return result{}, nil
	case verb == "--auto" && len(args) == 2 && !inBase && slices.ContainsFunc(installed, named):
		for i := range installed {
			installed[i].Chosen = installed[i].Chosen && !named(installed[i])
		}
		return result{}, nil
	case (verb == "--add-follower" || verb == "--add-slave") && len(args) == 6 && own >= 0:
		follower, err := sys.link(args[3:])
		if err == nil {
			installed[own].Followers = append(installed[own].Followers, follower)
		}
		return result{}, err
	// Scripts remove the alternatives of a package's older versions. An image has none of those,
	// so the command fails harmlessly.
	case verb == "--remove" && len(args) == 3 && own < 0:
		f, err := sys.lstat(args[2])
		if err == nil && (f == nil || f.from == sys.own) {
			return result{status: 2}, nil
		}
	case verb == "--remove-all" && len(args) == 2 && !inBase && !slices.ContainsFunc(installed, named):
		return result{status: 2}, nil
	}
	return result{}, errUnknown
}

func (sys *system) installAlternative(args []string) error {
	if len(args) < 4 {
		return errUnknown
	}
	priority, err := strconv.ParseInt(args[3], 0, 32)
	if err != nil {
		return errUnknown
	}
	a := alternatives.Alternative{Priority: int(priority)}
	if a.Link, err = sys.link(args[:3]); err != nil {
		return err
	}
	for args = args[4:]; len(args) > 0; {
		switch option := args[0]; {
		case (option == "--follower" || option == "--slave") && len(args) >= 4:
			follower, err := sys.link(args[1:4])
			if err != nil {
				return err
			}
			a.Followers, args = append(a.Followers, follower), args[4:]
		case option == "--family" && len(args) >= 2 && alternativeName.MatchString(args[1]):
			a.Family, args = args[1], args[2:]
		case option == "--initscript" && len(args) >= 2 && alternativeName.MatchString(args[1]):
			a.Service, args = args[1], args[2:]
		default:
			return errUnknown
		}
	}
	replaced := func(old alternatives.Alternative) bool { return old.Name == a.Name && old.Target == a.Target }
	sys.effects.Alternatives = append(slices.DeleteFunc(sys.effects.Alternatives, replaced), a)
	return nil
}

// link reads the three arguments PATH NAME TARGET. It records the links, so that the rest of the scripts find them.
func (sys *system) link(args []string) (alternatives.Link, error) {
	l := alternatives.Link{Path: path.Clean(args[0]), Name: args[1], Target: path.Clean(args[2])}
	if !alternativePath.MatchString(l.Path) || !alternativeName.MatchString(l.Name) || !alternativePath.MatchString(l.Target) {
		return l, errUnknown
	}
	f, name, err := sys.find(l.Path, false)
	if f != nil && f.from == sys.own && f.Link != "" && f.Link != l.Middle() { // a link is replaced, though a file is not
		add(&sys.effects.Removed, f.Path)
		f = nil
	}
	if f == nil && err == nil {
		sys.made[name] = &file{File: rpm.File{Mode: fs.ModeSymlink | 0o777, Link: l.Middle()}}
		sys.made[l.Middle()] = &file{File: rpm.File{Mode: fs.ModeSymlink | 0o777, Link: l.Target}}
	}
	return l, nil
}
