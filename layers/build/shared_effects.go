package build

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/rpm/alternatives"
	"github.com/imgforge/imgforge/layers/internal/rpm/scriptlet"
)

// addSharedEffects adds the files that several packages' scriptlets, and the base, may all
// contribute to: the alternatives, and /etc/shells.
func (c *contents) addSharedEffects() error {
	sources, err := c.alternatives()
	sources = append(sources, c.shells()...)
	if len(sources) > 0 {
		c.tree.Add(scriptletsLayer, sources...)
	}
	return err
}

// replacingBase lets a source replace the base's file of the same path.
func replacingBase(source *filetree.Source) *filetree.Source {
	source.Kind = filetree.Update
	return source
}

// shells returns a new /etc/shells if any scriptlet adds a shell that the base's file lacks.
func (c *contents) shells() []*filetree.Source {
	before, _ := c.base.ReadFile(scriptlet.ShellsFile) // a base may lack the file
	text := string(before)
	for _, p := range c.packages {
		for _, shell := range p.Effects.Shells {
			if slices.Contains(strings.Split(text, "\n"), shell) {
				continue
			}
			if text != "" && !strings.HasSuffix(text, "\n") {
				text += "\n"
			}
			text += shell + "\n"
		}
	}
	if text == string(before) {
		return nil
	}
	return []*filetree.Source{replacingBase(filetree.Generated(scriptlet.ShellsFile, 0o644, text))}
}

// alternatives returns the links and state files that alternatives(8) would have written.
func (c *contents) alternatives() (sources []*filetree.Source, err error) {
	same := func(a, b string) bool { return c.base.RealPath(a) == c.base.RealPath(b) }
	groups := map[string]alternatives.Group{}
	for _, p := range c.packages {
		for _, a := range p.Effects.Alternatives {
			group, known := groups[a.Name]
			if current, ok := c.base.Entries[a.Middle()]; ok && !known {
				state, _ := c.base.ReadFile(path.Join(alternatives.StateDir, a.Name)) // if it is missing, Parse fails
				if group, err = alternatives.Parse(a.Name, string(state), current.Link, same); err != nil {
					return nil, diag.Errorf(p.source.Pos, "bad-base",
						"%s adds to the alternative %s, but the base's %s/%s cannot be used: %v",
						p.source.Name, a.Name, alternatives.StateDir, a.Name, err).
						WithHint("build with `--format containerfile`").Err()
				}
			}
			if err := group.Install(a, same); err != nil {
				return nil, diag.Errorf(p.source.Pos, "file-conflict", "%s: %v", p.source.Name, err).
					WithHint("remove one of the packages that offer it from the role").Err()
			}
			groups[a.Name] = group
		}
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		sources = append(sources,
			replacingBase(filetree.Generated(path.Join(alternatives.StateDir, name), 0o644, groups[name].State())))
		for _, link := range groups[name].Current().Links() {
			// Only a link of the base is replaced. As with alternatives(8), a file that is not a link
			// stays. So does a layer's own link.
			for _, l := range [][2]string{{link.Path, link.Middle()}, {link.Middle(), link.Target}} {
				at := c.base.RealPath(l[0])
				if old := c.base.Entries[at]; !c.tree.Has(at) || old.IsSymlink() && old.Link != l[1] {
					sources = append(sources, replacingBase(filetree.Symlink(l[0], l[1])))
				}
			}
		}
	}
	return sources, nil
}
