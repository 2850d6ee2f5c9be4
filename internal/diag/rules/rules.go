// Package rules says what the rule in each message means.
package rules

import (
	"cmp"
	"embed"
	"fmt"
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

// Find is Lookup for a name that is written at some place.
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

// sections are the catalogue's files that hold rules about a booted node.
var sections = []struct{ file, title string }{
	{"programs", "Programs and scripts"}, {"reboots", "Packages and reboots"}, {"selinux", "SELinux"}, {"paths", "Paths"},
	{"units", "Units"}, {"accounts", "Accounts and network"}, {"certificates", "Certificates"}, {"kubernetes", "Kubernetes"},
}

//go:embed head.md
var head string

// Page returns docs/rules.md.
func Page() string {
	var page strings.Builder
	page.WriteString(head)
	rest := All()
	list := func(title string, belongs func(Rule) bool) {
		fmt.Fprintf(&page, "\n## %s\n\n| Rule | Meaning |\n| --- | --- |\n", title)
		for _, rule := range rest {
			if belongs(rule) {
				fmt.Fprintf(&page, "| `%s` | %s |\n", rule.Name,
					strings.ReplaceAll(strings.TrimSpace(rule.Meaning+" "+rule.Fix), "|", `\|`))
			}
		}
		rest = slices.DeleteFunc(rest, belongs)
	}
	for _, section := range sections {
		list(section.title, func(r Rule) bool { return r.file == section.file })
	}
	list("Input, locking and building", func(Rule) bool { return true })
	return page.String()
}
