package rpm

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Op is a comparison with a version, such as Less|Equal. Its bits are those of rpm's
// dependency flags. Zero matches any version.
type Op uint8

// The relations.
const (
	Less    Op = 2
	Greater Op = 4
	Equal   Op = 8
)

var ops = map[string]Op{
	"<": Less, "<=": Less | Equal, "=<": Less | Equal, "=": Equal, "==": Equal,
	">": Greater, ">=": Greater | Equal, "=>": Greater | Equal,
}

// OpOf returns the relations among a header's dependency flags.
func OpOf(flags uint64) Op { return Op(flags) & (Less | Greater | Equal) }

func (o Op) String() string {
	s := ""
	if o&Less != 0 {
		s += "<"
	}
	if o&Greater != 0 {
		s += ">"
	}
	if o&Equal != 0 {
		s += "="
	}
	return s
}

// Dep is a capability, a path or a package name, with a range of versions. For a rich
// dependency, such as "(a or b)", Name holds the whole expression.
type Dep struct {
	Name    string
	Op      Op
	Version string // [epoch:]version[-release]
}

// ParseDep parses "name", "name >= version" or a rich dependency.
func ParseDep(s string) (Dep, error) {
	s = strings.TrimSpace(s)
	if strings.ContainsFunc(s, func(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }) {
		return Dep{}, fmt.Errorf("%q has an invisible character", s)
	}
	if d := (Dep{Name: s}); d.Rich() {
		_, err := d.Expr()
		return d, err
	}
	// Unlike rpm, accept "name>=1" without spaces. The search starts after the last bracket,
	// because a name such as "font(:lang=en)" may contain these signs.
	from := strings.LastIndexByte(s, ')') + 1
	if i := strings.IndexAny(s[from:], "<=>"); i >= 0 {
		op, version := span(s[from+i:], func(c byte) bool { return c == '<' || c == '=' || c == '>' })
		s = s[:from+i] + " " + op + " " + version
	}
	switch words := strings.Fields(s); {
	case len(words) == 0:
		return Dep{}, errors.New("the package name is empty")
	case len(words) == 1:
		return Dep{Name: words[0]}, nil
	case len(words) == 3 && ops[words[1]] != 0 && !strings.ContainsAny(words[2], "<=>,"):
		return Dep{Name: words[0], Op: ops[words[1]], Version: words[2]}, nil
	default:
		return Dep{}, fmt.Errorf("%q is not NAME or NAME OP VERSION, with OP one of < <= = >= >", strings.Join(words, " "))
	}
}

func (d Dep) String() string {
	if d.Op == 0 {
		return d.Name
	}
	return d.Name + " " + d.Op.String() + " " + d.Version
}

// Rich reports whether d is a boolean expression.
func (d Dep) Rich() bool { return strings.HasPrefix(d.Name, "(") }

// Overlaps reports whether two simple dependencies have a name and a version in
// common. A version without a release stands for all its releases.
func (d Dep) Overlaps(e Dep) bool {
	if d.Name != e.Name {
		return false
	}
	if d.Op == 0 || e.Op == 0 || d.Version == "" || e.Version == "" {
		return true
	}
	v, w := ParseEVR(d.Version), ParseEVR(e.Version)
	order := cmp.Or(compareNumbers(v.Epoch, w.Epoch), compareVersions(v.Version, w.Version))
	if order == 0 {
		switch {
		case v.Release != "" && w.Release != "":
			order = compareVersions(v.Release, w.Release)
		case v.Release != "" && e.Op&Equal != 0, w.Release != "" && d.Op&Equal != 0:
			return true
		}
	}
	switch {
	case order < 0:
		return d.Op&Greater != 0 || e.Op&Less != 0
	case order > 0:
		return d.Op&Less != 0 || e.Op&Greater != 0
	}
	return d.Op&e.Op != 0
}
