// Package rules says what the rule in each message means.
package rules

import (
	_ "embed"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// catalogue has a rule to a line: its name, a tab, and its meaning.
//
//go:embed rules.tsv
var catalogue string

// Rule is one kind of finding.
type Rule struct {
	Name    string `json:"rule"`
	Meaning string `json:"meaning"`
}

// All returns every rule, by name.
func All() (all []Rule) {
	for line := range strings.Lines(catalogue) {
		name, meaning, _ := strings.Cut(strings.TrimSpace(line), "\t")
		all = append(all, Rule{name, meaning})
	}
	return all
}

// Lookup returns the rule called name.
func Lookup(name string) (Rule, error) {
	var known []string
	for _, rule := range All() {
		if rule.Name == name {
			return rule, nil
		}
		known = append(known, rule.Name)
	}
	return Rule{}, diag.Errorf(diag.Pos{}, "unknown-name", "unknown rule %q", name).WithHint("%s", diag.Suggest(name, known)).Err()
}
