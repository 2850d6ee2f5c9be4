// Package alternatives chooses among packages that offer the same command, and
// keeps that choice as Fedora's alternatives(8) does on an ostree system.
package alternatives

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// These are the folders of alternatives(8). It keeps its state in /etc, because a new image does not update /var.
const (
	LinkDir  = "/etc/alternatives"
	StateDir = "/etc/alternatives-admindir"
)

// Link leads from Path, through the link Name in LinkDir, to Target.
type Link struct{ Path, Name, Target string }

// Middle returns the path of the link in LinkDir.
func (l Link) Middle() string { return path.Join(LinkDir, l.Name) }

// Alternative is one package's candidate for a shared name.
type Alternative struct {
	Link
	Priority  int
	Family    string
	Service   string // the unit that goes with it
	Followers []Link // links that change with it
	Chosen    bool   // it was selected with --set, which overrides priorities
}

// Group is the alternatives of one name, in the order of their installation.
type Group []Alternative

// Install adds an alternative, in place of any with the same target. same reports whether two paths are one file.
func (g *Group) Install(a Alternative, same func(a, b string) bool) error {
	if len(*g) > 0 && !same((*g)[0].Path, a.Path) {
		return fmt.Errorf("the alternative %s is for %s, and cannot also be for %s", a.Name, (*g)[0].Path, a.Path)
	}
	for _, known := range g.followers() {
		for _, f := range a.Followers {
			if f.Name == known.Name && !same(f.Path, known.Path) {
				return fmt.Errorf("the alternative %s is for %s, and cannot also be for %s", f.Name, known.Path, f.Path)
			}
		}
	}
	for i := range *g {
		(*g)[i].Chosen = (*g)[i].Chosen && !a.Chosen
	}
	if i := slices.IndexFunc(*g, func(old Alternative) bool { return same(old.Target, a.Target) }); i >= 0 {
		a.Chosen = a.Chosen || (*g)[i].Chosen
		(*g)[i] = a
	} else {
		*g = append(*g, a)
	}
	return nil
}

// Current returns the alternative that was selected with --set, or else the first one with the highest priority.
func (g Group) Current() Alternative {
	if i := slices.IndexFunc(g, func(a Alternative) bool { return a.Chosen }); i >= 0 {
		return g[i]
	}
	return slices.MaxFunc(g, func(a, b Alternative) int { return a.Priority - b.Priority })
}

// Links returns the alternative's own link and its followers.
func (a Alternative) Links() []Link { return append([]Link{a.Link}, a.Followers...) }

// followers returns one link for each name that follows any of the alternatives.
func (g Group) followers() (all []Link) {
	for _, a := range g {
		for _, f := range a.Followers {
			if !slices.ContainsFunc(all, func(known Link) bool { return known.Name == f.Name }) {
				all = append(all, f)
			}
		}
	}
	if len(g) > 1 {
		slices.SortFunc(all, func(a, b Link) int { return strings.Compare(a.Path, b.Path) })
	}
	return all
}

// State returns the group's file in StateDir.
func (g Group) State() string {
	lines := []string{"auto", g[0].Path}
	if g.Current().Chosen {
		lines[0] = "manual"
	}
	followers := g.followers()
	for _, f := range followers {
		lines = append(lines, f.Name, f.Path)
	}
	lines = append(lines, "")
	for _, a := range g {
		rank := strconv.Itoa(a.Priority)
		if a.Family != "" {
			rank = "@" + a.Family + "@" + rank
		}
		lines = append(lines, a.Target, strings.TrimSpace(rank+" "+a.Service))
		for _, f := range followers {
			target := ""
			if i := slices.IndexFunc(a.Followers, func(own Link) bool { return own.Name == f.Name }); i >= 0 {
				target = a.Followers[i].Target
			}
			lines = append(lines, target)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// Parse reads a group's file in StateDir. current is where its link in LinkDir leads.
func Parse(name, state, current string, same func(a, b string) bool) (Group, error) {
	top, rest, _ := strings.Cut(state, "\n\n")
	head, lines := strings.Split(top, "\n"), strings.Split(rest, "\n")
	if len(head)%2 != 0 || head[0] != "auto" && head[0] != "manual" {
		return nil, errors.New("it does not start with a mode and a list of links")
	}
	var g Group
	for size := 1 + len(head)/2; len(lines) >= size && lines[0] != ""; lines = lines[size:] {
		a := Alternative{Link: Link{head[1], name, lines[0]}}
		rank := lines[1]
		if after, hasFamily := strings.CutPrefix(rank, "@"); hasFamily {
			a.Family, rank, _ = strings.Cut(after, "@")
		}
		rank, a.Service, _ = strings.Cut(rank, " ")
		var err error
		if a.Priority, err = strconv.Atoi(rank); err != nil {
			return nil, fmt.Errorf("%s has no priority", a.Target)
		}
		for i, target := range lines[2:size] {
			if target != "" {
				a.Followers = append(a.Followers, Link{head[3+2*i], head[2+2*i], target})
			}
		}
		g = append(g, a)
	}
	i := slices.IndexFunc(g, func(a Alternative) bool { return same(a.Target, current) })
	if i < 0 {
		return nil, fmt.Errorf("it does not list %q, to which its link leads", current)
	}
	// alternatives(8) treats a link that something else has changed as one that was selected with --set.
	g[i].Chosen = head[0] == "manual" || g[i].Target != g.Current().Target
	return g, nil
}
