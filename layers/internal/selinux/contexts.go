// Package selinux gives paths the labels that libselinux would, from a policy's
// file_contexts.
package selinux

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// Suffixes are those of the files that make up a policy's file_contexts.
var Suffixes = []string{"", ".homedirs", ".local", ".subs", ".subs_dist"}

// Contexts is a parsed file_contexts. It is not safe for concurrent use.
type Contexts struct {
	// The rules are in order of precedence, lowest first. A literal path takes precedence over every pattern.
	literals map[string][]*rule
	patterns []*rule
	aliases  [2][]alias // local, then the distribution's
}

type rule struct {
	place   string // file:line
	pattern string
	prefix  string // what every match starts with
	anyKind bool
	kind    fs.FileMode
	label   string
	regexp  *regexp.Regexp // compiled on first use, as few of the thousands ever are
}

type alias struct{ from, to string }

var kinds = map[string]fs.FileMode{
	"--": 0, "-d": fs.ModeDir, "-l": fs.ModeSymlink, "-p": fs.ModeNamedPipe, "-s": fs.ModeSocket,
	"-b": fs.ModeDevice, "-c": fs.ModeDevice | fs.ModeCharDevice,
}

// Load reads the file_contexts at name, and each file of that name with one of Suffixes that exists.
func Load(name string, read func(string) ([]byte, error)) (*Contexts, error) {
	c := &Contexts{literals: map[string][]*rule{}}
	for _, suffix := range Suffixes {
		data, err := read(name + suffix)
		if suffix != "" && errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		for i, line := range strings.Split(string(data), "\n") {
			fields := strings.Fields(line)
			switch {
			case len(fields) == 0 || fields[0][0] == '#':
			case suffix == ".subs":
				c.addAlias(0, fields)
			case suffix == ".subs_dist":
				c.addAlias(1, fields)
			default:
				if err := c.addRule(fmt.Sprintf("%s%s:%d", name, suffix, i+1), fields); err != nil {
					return nil, err
				}
			}
		}
	}
	return c, nil
}

func (c *Contexts) addAlias(set int, fields []string) {
	if len(fields) >= 2 {
		c.aliases[set] = append(c.aliases[set], alias{fields[0], fields[1]})
	}
}

func (c *Contexts) addRule(place string, fields []string) error {
	if len(fields) < 2 {
		return fmt.Errorf("%s: the line has no label", place)
	}
	r := &rule{place: place, pattern: fields[0], anyKind: true, label: fields[1]}
	if len(fields) > 2 {
		kind, ok := kinds[fields[1]]
		if !ok {
			return fmt.Errorf("%s: unknown file type %q", place, fields[1])
		}
		r.anyKind, r.kind, r.label = false, kind, fields[2]
	}
	prefix, whole := literalPrefix(r.pattern)
	r.prefix = prefix
	if whole {
		c.literals[prefix] = append(c.literals[prefix], r)
	} else {
		c.patterns = append(c.patterns, r)
	}
	return nil
}

const metaCharacters = ".^$?*+|[](){}"

// literalPrefix returns text that every match of a pattern starts with, and
// whether libselinux takes the whole pattern for plain text.
func literalPrefix(pattern string) (prefix string, whole bool) {
	var text []byte
	for i := 0; i < len(pattern); i++ {
		c := pattern[i]
		if c == '\\' && i+1 < len(pattern) && strings.IndexByte(metaCharacters+"-_,", pattern[i+1]) >= 0 {
			i++
		} else if c == '\\' || strings.IndexByte(metaCharacters, c) >= 0 {
			if hasBareAlternative(pattern) {
				return "", false
			}
			// The last character may be made optional by what follows it.
			return string(text[:max(len(text)-1, 0)]), false
		}
		text = append(text, pattern[i])
	}
	return string(text), true
}

// hasBareAlternative reports whether a pattern may have a | outside all brackets. A match of
// such a pattern need not start with the text before the |.
func hasBareAlternative(pattern string) bool {
	if !strings.Contains(pattern, "|") {
		return false
	}
	// Without such a |, the anchor parses as the first part of one sequence.
	parsed, err := syntax.Parse("^"+pattern, syntax.Perl)
	return err != nil || parsed.Op != syntax.OpConcat || parsed.Sub[0].Op != syntax.OpBeginText || strings.Contains(pattern, "|^")
}

// Label returns the label for a clean, absolute path, or "" if the policy gives none.
func (c *Contexts) Label(path string, mode fs.FileMode) (string, error) {
	for _, set := range c.aliases {
		path = substitute(set, path)
	}
	for _, r := range slices.Backward(c.literals[path]) {
		if r.appliesTo(mode) {
			return r.result(), nil
		}
	}
	for _, r := range slices.Backward(c.patterns) {
		if !r.appliesTo(mode) || !strings.HasPrefix(path, r.prefix) {
			continue
		}
		if r.regexp == nil {
			var err error
			if r.regexp, err = regexp.Compile("(?s)^" + r.pattern + "$"); err != nil {
				return "", fmt.Errorf("%s: %w", r.place, err)
			}
		}
		if r.regexp.MatchString(path) {
			return r.result(), nil
		}
	}
	return "", nil
}

func (r *rule) appliesTo(mode fs.FileMode) bool { return r.anyKind || r.kind == mode.Type() }

func (r *rule) result() string {
	if r.label == "<<none>>" {
		return ""
	}
	return r.label
}

// substitute applies the last alias that covers path.
func substitute(aliases []alias, path string) string {
	for _, a := range slices.Backward(aliases) {
		if rest, ok := strings.CutPrefix(path, a.from); ok && (rest == "" || rest[0] == '/') {
			if a.to == "/" && rest != "" {
				return rest
			}
			return a.to + rest
		}
	}
	return path
}
