package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/profiles"
)

// variable is one assignment.
type variable struct {
	name  string
	value *yaml.Node
	at    diag.Pos
}

// scope is the variables of a host or group: those in the inventory, and those in files beside it.
type scope struct{ inline, files map[string]*variable }

func newScope() scope { return scope{map[string]*variable{}, map[string]*variable{}} }

type host struct {
	name   string
	at     diag.Pos
	groups []*group // the groups that list the host directly
	scope
}

type group struct {
	name    string
	parents []*group
	scope
}

// ansible is an inventory as Ansible understands it.
type ansible struct {
	hosts    []*host // as first listed
	byName   map[string]*host
	groups   map[string]*group
	problems diag.List // errors, and notes on what was skipped
	full     bool      // there are too many hosts, and that has been reported
}

func newAnsible() *ansible {
	a := &ansible{byName: map[string]*host{}, groups: map[string]*group{}}
	a.group("all")
	return a
}

func (a *ansible) errorf(at diag.Pos, hint, format string, args ...any) {
	a.problems.Add(diag.Errorf(at, "bad-inventory", format, args...).WithHint("%s", hint))
}

func (a *ansible) group(name string) *group {
	if a.groups[name] == nil {
		a.groups[name] = &group{name: name, scope: newScope()}
	}
	return a.groups[name]
}

func (a *ansible) addChild(parent, child *group, at diag.Pos) {
	switch {
	case slices.Contains(child.parents, parent):
	case child.name == "all" || ancestry([]*group{parent})[child] > 0:
		a.errorf(at, "remove one of the links", "the group %q would be inside itself", child.name)
	case parent.name != "all":
		child.parents = append(child.parents, parent)
	}
}

// ancestry returns groups and their ancestors, each with its longest distance from `all`.
func ancestry(groups []*group) map[*group]int {
	depths := map[*group]int{}
	var visit func(*group) int
	visit = func(g *group) int {
		if depths[g] == 0 {
			depth := 1
			for _, parent := range g.parents {
				depth = max(depth, visit(parent)+1)
			}
			depths[g] = depth
		}
		return depths[g]
	}
	for _, g := range groups {
		visit(g)
	}
	return depths
}

var (
	hostWithPort = regexp.MustCompile(`^((?:[^:\[\]]|\[[^\]]*\])+):(\d+)$`)
	bracketedIP  = regexp.MustCompile(`^\[([0-9A-Fa-f]*(?::[0-9A-Fa-f]*){2,})\]:(\d+)$`)
	hostRange    = regexp.MustCompile(`^(?:([a-zA-Z]):([a-zA-Z])|(\d{0,9}):(\d{1,9}))(?::([1-9]\d{0,8}))?$`)
)

// addHosts puts the hosts that a pattern names in a group.
func (a *ansible) addHosts(g *group, pattern string, variables []*variable, at diag.Pos) {
	if a.full {
		return
	}
	match := bracketedIP.FindStringSubmatch(pattern)
	if match == nil {
		match = hostWithPort.FindStringSubmatch(pattern)
	}
	if match != nil {
		pattern, variables = match[1], append([]*variable{{"ansible_port", scalar(match[2]), at}}, variables...)
	}
	names, err := expand(pattern)
	if err != nil {
		a.errorf(at, "write a range such as node[01:20] or node-[a:f]", "%v", err)
	}
	if len(names) > 0 && strings.Count(names[0], ":") == 1 {
		a.errorf(at, "write HOST or HOST:PORT", "what follows the colon is not a port")
	}
	for _, name := range names {
		h := a.byName[name]
		if h == nil {
			if len(a.hosts) == profiles.MaxNodes {
				a.full = true
				a.errorf(at, "split the machines over several clusters", "there are more than %d hosts", profiles.MaxNodes)
				return
			}
			h = &host{name: name, at: at, scope: newScope()}
			a.hosts, a.byName[name] = append(a.hosts, h), h
		}
		if g.name != "all" && g.name != "ungrouped" && !slices.Contains(h.groups, g) {
			h.groups = append(h.groups, g)
		}
		for _, v := range variables {
			h.inline[v.name] = v
		}
	}
}

// expand writes out the ranges in a host's name.
func expand(pattern string) (names []string, err error) {
	head, rest, ranged := strings.Cut(pattern, "[")
	if !ranged {
		return []string{pattern}, nil
	}
	inside, tail, closed := strings.Cut(rest, "]")
	bounds := hostRange.FindStringSubmatch(inside)
	if !closed || bounds == nil {
		return nil, fmt.Errorf("%.80q has no valid range in its brackets", pattern)
	}
	tails, err := expand(tail)
	if err != nil {
		return nil, err
	}
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	number := func(text string) int { n, _ := strconv.Atoi(text); return n } // the pattern has checked it
	first, last, step, width := number(bounds[3]), number(bounds[4]), max(number(bounds[5]), 1), 0
	if bounds[1] != "" {
		first, last = strings.Index(letters, bounds[1]), strings.Index(letters, bounds[2])
	} else if len(bounds[3]) > 1 && bounds[3][0] == '0' {
		width = len(bounds[3])
	}
	switch {
	case width > 0 && width != len(bounds[4]):
		return nil, fmt.Errorf("the ends of the range [%s] differ in length", inside)
	case first > last:
		return nil, fmt.Errorf("the range [%s] runs backwards", inside)
	case ((last-first)/step+1)*len(tails) > profiles.MaxNodes:
		return nil, fmt.Errorf("%.80q is more than %d hosts", pattern, profiles.MaxNodes)
	}
	for i := first; i <= last; i += step {
		item := fmt.Sprintf("%0*d", width, i)
		if bounds[1] != "" {
			item = letters[i : i+1]
		}
		for _, tail := range tails {
			names = append(names, head+item+tail)
		}
	}
	return names, nil
}

// groupsOf returns all of a host's groups, in the order in which their variables apply.
func (a *ansible) groupsOf(h *host) []*group {
	direct := h.groups
	if len(direct) == 0 {
		direct = []*group{a.group("ungrouped")}
	}
	depths := ancestry(direct)
	priority := func(g *group) int {
		if v := g.inline["ansible_group_priority"]; v != nil {
			n, _ := strconv.Atoi(v.value.Value)
			return n
		}
		return 1
	}
	return append([]*group{a.groups["all"]}, slices.SortedFunc(maps.Keys(depths), func(x, y *group) int {
		return cmp.Or(cmp.Compare(depths[x], depths[y]), cmp.Compare(priority(x), priority(y)), cmp.Compare(x.name, y.name))
	})...)
}

// variablesOf applies Ansible's precedence: groups in the inventory, group_vars,
// the host in the inventory, host_vars.
func (a *ansible) variablesOf(h *host) map[string]*variable {
	all, groups := map[string]*variable{}, a.groupsOf(h)
	for _, g := range groups {
		maps.Copy(all, g.inline)
	}
	delete(all, "ansible_group_priority")
	for _, g := range groups {
		maps.Copy(all, g.files)
	}
	maps.Copy(all, h.inline)
	maps.Copy(all, h.files)
	return all
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}
