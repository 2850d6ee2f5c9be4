package profiles

import (
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// tests validates one level's boot tests.
func (l *loader) tests(list []yamlfile.At[Test]) (valid []Test) {
	names := claims{}
	for _, item := range list {
		test := item.Value
		named := l.filled(test.Name, item.Pos, "name") && l.matches(test.Name, oneLine, "test name")
		if l.filled(test.Run, item.Pos, "run") && named {
			l.claim(names, test.Name, "test name")
			valid = append(valid, test)
		}
	}
	return valid
}

// mergeTests lets a later test replace an inherited one of its name.
func mergeTests(earlier, later []Test) []Test {
	kept := slices.DeleteFunc(slices.Clone(earlier), func(old Test) bool {
		return slices.ContainsFunc(later, func(t Test) bool { return t.Name.Value == old.Name.Value })
	})
	return append(kept, later...)
}

// waivers returns the waivers that have all their keys. The checker validates the rules' names later.
func (l *loader) waivers(list []yamlfile.At[Waiver]) (valid []Waiver) {
	for _, item := range list {
		w := item.Value
		hasRule, hasPath := l.filled(w.Rule, item.Pos, "rule"), l.filled(w.Path, item.Pos, "path")
		if l.filled(w.Reason, item.Pos, "reason") && hasRule && hasPath {
			valid = append(valid, w)
		}
	}
	return valid
}

// filled is like required, but refuses blank text too.
func (l *loader) filled(t Text, at diag.Pos, key string) bool {
	if strings.TrimSpace(t.Value) == "" {
		t = Text{}
	}
	return l.required(t, at, key)
}
