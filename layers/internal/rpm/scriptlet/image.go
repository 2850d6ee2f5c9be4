package scriptlet

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// Base is the OS that packages are added to.
type Base struct {
	filetree.Base
	Packages []*rpm.Package
	Shells   string // the contents of ShellsFile
}

// Image is a base with all the packages that are added to it.
type Image struct {
	base     Base
	packages []*rpm.Package     // the base's and the added ones
	added    map[string][]*file // by resolved path
	varDirs  map[string]bool    // the paths in /var that the base's packages list; only a boot makes them
}

// file is what a script can learn of a path.
type file struct {
	rpm.File
	from *rpm.Archive // nil unless an added package has it
	text string       // of a file that a script may write
}

func textFile(text string) *file {
	return &file{File: rpm.File{Mode: 0o644, Size: int64(len(text))}, text: text}
}

func folder() *file { return &file{File: rpm.File{Mode: fs.ModeDir | 0o755}} }

// NewImage indexes the files that the added packages' scripts can ask about.
func NewImage(base Base, added ...*rpm.Archive) *Image {
	image := &Image{base: base, packages: slices.Clone(base.Packages), added: map[string][]*file{}, varDirs: map[string]bool{}}
	for _, p := range base.Packages {
		for _, name := range p.Files {
			if distro.Under(name, "/var") {
				image.varDirs[name] = true
			}
		}
	}
	for _, a := range added {
		image.packages = append(image.packages, a.Package)
		own := map[string]*file{}
		for _, f := range a.Files {
			name := image.base.RealPath(f.Path)
			if other := own[name]; other != nil && other.Mode.IsRegular() {
				continue // the package links from /usr/sbin to /usr/bin, and the base has merged the two
			}
			own[name] = &file{File: f}
			for dir := path.Dir(name); !f.Ghost && dir != "/" && own[dir] == nil; dir = path.Dir(dir) {
				own[dir] = folder()
			}
		}
		for name, f := range own {
			f.from = a
			image.added[name] = append(image.added[name], f)
		}
	}
	return image
}

// lookup returns what is at a path that has no link among its folders, or nil.
func (sys *system) lookup(name string) (*file, error) {
	if f := sys.made[name]; f != nil || strings.HasPrefix(name, "/run/") {
		return f, nil
	}
	if e, ok := sys.image.base.Entries[name]; ok {
		return &file{File: rpm.File{Mode: e.Mode, Size: e.Size, Link: e.Link}}, nil
	}
	files := sys.image.added[name]
	for _, f := range files {
		if !f.Ghost && (f.from != sys.own || sys.unpacked && !slices.Contains(sys.effects.Removed, f.Path)) {
			return f, nil
		}
	}
	switch {
	case slices.Contains(tools, program(name)) && path.IsAbs(name):
		return &file{File: rpm.File{Mode: 0o755, Size: 1}}, nil
	case sys.image.varDirs[name]:
		return folder(), nil
	case len(files) > 0 && distro.Under(name, "/usr") &&
		!slices.ContainsFunc(files, func(f *file) bool { return f.from == sys.own }):
		return nil, errUnknown // another package's scripts may or may not have made it by now
	}
	return nil, nil
}

// find returns what is at a path, or nil, and the path without its links. It
// follows a link at the end of the path only if asked to.
func (sys *system) find(name string, follow bool) (f *file, resolved string, err error) {
	const maxLinks = 40
	if name == "" {
		return nil, "", nil
	}
	if !path.IsAbs(name) || isPattern(name) || len(name) > maxValue {
		return nil, "", errUnknown
	}
	resolved = "/"
	rest := strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := sys.image.base.RealPath(path.Join(resolved, rest[0]))
		rest = rest[1:]
		f, err = sys.lookup(next)
		if err != nil || links > maxLinks {
			return nil, "", errUnknown
		}
		if f == nil || f.Link == "" || len(rest) == 0 && !follow {
			resolved = next
			continue
		}
		links++
		resolved, rest = path.Dir(next), append(strings.Split(f.Link, "/"), rest...)
		if path.IsAbs(f.Link) {
			resolved = "/"
		}
	}
	if resolved == "/" {
		f = folder()
	}
	return f, resolved, nil
}

func (sys *system) lstat(name string) (*file, error) {
	f, _, err := sys.find(name, false)
	return f, err
}
