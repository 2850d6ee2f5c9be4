// Package rules is the catalogue of the rules that findings name. It says what each rule means, for `imgforge explain`.
package rules

import (
	"cmp"
	"embed"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// catalogue has a rule to a line: its name, a tab and its meaning, and perhaps another tab and the fix.
//
//go:embed *.tsv
var catalogue embed.FS

// Rule is one kind of finding.
type Rule struct {
	Name    string `json:"rule"`
	Meaning string `json:"meaning"`
	Fix     string `json:"fix,omitempty"`

	// file is the catalogue's file, without its ending. It decides the rule's section in docs/rules.md.
	file string
}

// All returns every rule, by name.
func All() (all []Rule) {
	files, _ := catalogue.ReadDir(".") // embedded files can always be read
	for _, file := range files {
		text, _ := catalogue.ReadFile(file.Name())
		for line := range strings.Lines(string(text)) {
			fields := append(strings.Split(strings.TrimSpace(line), "\t"), "", "")
			all = append(all, Rule{fields[0], fields[1], fields[2], strings.TrimSuffix(file.Name(), ".tsv")})
		}
	}
	slices.SortFunc(all, func(a, b Rule) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Lookup returns the rule called name.
func Lookup(name string) (Rule, error) {
	rule, problems := Find(name, diag.Pos{})
	return rule, problems.Err()
}

// Find is Lookup for a name that the user wrote at the given position.
func Find(name string, at diag.Pos) (Rule, diag.List) {
	var known []string
	for _, rule := range All() {
		if rule.Name == name {
			return rule, nil
		}
		known = append(known, rule.Name)
	}
	return Rule{}, diag.List{diag.Errorf(at, "unknown-name", "unknown rule %q", name).WithHint("%s", diag.Suggest(name, known))}
}
