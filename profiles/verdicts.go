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
	if len(later) == 0 {
		return earlier
	}
	kept := slices.DeleteFunc(slices.Clone(earlier), func(old Test) bool {
		return slices.ContainsFunc(later, func(t Test) bool { return t.Name.Value == old.Name.Value })
	})
	return append(kept, later...)
}

// waivers keeps those that are whole. Only the checker knows the rules' names.
func (l *loader) waivers(list []yamlfile.At[Waiver]) (valid []Waiver) {
	for _, item := range list {
		w := item.Value
		whole := []bool{l.filled(w.Rule, item.Pos, "rule"),
			l.filled(w.Path, item.Pos, "path"), l.filled(w.Reason, item.Pos, "reason")}
		if !slices.Contains(whole, false) {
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
