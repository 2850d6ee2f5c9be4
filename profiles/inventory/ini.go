package inventory

import (
	"regexp"
	"strings"

	"github.com/google/shlex"
	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

var (
	iniSection = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?$`)
	iniChild   = regexp.MustCompile(`^([^:\]\s]+)\s*(?:[#;].*)?$`)
	// Python reads a quoted string or a number, and then passes over a comment.
	iniLiteral = regexp.MustCompile(`^(?:"([^"]*)"|'([^']*)'|(\d+|True|False))\s*(?:#.*)?$`)
)

// readINI reads an inventory in INI format. Its errors never quote a line, which may hold a password.
func (a *ansible) readINI(file, text string) {
	type mention struct {
		name string
		at   diag.Pos
	}
	var mentions []mention
	declared := map[string]bool{"all": true, "ungrouped": true}
	current, kind := a.group("ungrouped"), ""
	at := diag.Pos{File: file}
	for line := range strings.Lines(text) {
		const mostErrors = 1000 // a file with so many errors is no inventory
		if a.full || len(a.problems) >= mostErrors {
			return
		}
		at.Line++
		line = strings.TrimSpace(strings.ReplaceAll(line, "\u00a0", " "))
		switch section := iniSection.FindStringSubmatch(line); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case section != nil:
			current, kind = a.group(section[1]), section[2]
			switch kind {
			case "", "hosts", "children":
				declared[current.name] = true
			case "vars":
				mentions = append(mentions, mention{current.name, at})
			default:
				a.errorf(at, "write [GROUP], [GROUP:children] or [GROUP:vars]", "unknown kind of section %q", kind)
			}
		case line[0] == '[' && (line[len(line)-1] == ']' || !strings.Contains(line, "]")):
			a.errorf(at, "write [GROUP], with no space inside", "this is not a section's heading")
		case kind == "vars":
			if name, value, ok := strings.Cut(line, "="); ok {
				name = strings.TrimSpace(name)
				current.inline[name] = &variable{name, iniValue(strings.TrimSpace(value)), at}
			} else {
				a.errorf(at, "write NAME=VALUE, on one line", "this is not a variable")
			}
		case kind == "children":
			if child := iniChild.FindStringSubmatch(line); child != nil {
				mentions = append(mentions, mention{child[1], at})
				a.addChild(current, a.group(child[1]), at)
			} else {
				a.errorf(at, "write one group to a line", "this is not a group's name")
			}
		default:
			a.readHostLine(current, line, at)
		}
	}
	for _, m := range mentions {
		if !declared[m.name] { // Ansible refuses an undefined group, but OpenShift's own example has one
			a.problems.Add(assumed(m.at, "the group %.80q is not misspelt, though no section defines it", m.name))
		}
	}
}

func (a *ansible) readHostLine(g *group, line string, at diag.Pos) {
	words, err := shlex.Split(line)
	if err != nil {
		a.errorf(at, "close the quote", "this line ends inside quotes, or with a backslash")
		return
	}
	if len(words) == 0 || words[0] == "" || words[0] == "---" ||
		strings.HasSuffix(words[0], ":") || strings.ContainsAny(words[0], "=,;`") {
		a.errorf(at, "variables belong under [GROUP:vars]; give a YAML inventory the ending .yaml, and a table the ending .csv",
			"this line does not start with a host's name")
		return
	}
	var variables []*variable
	for i, word := range words[1:] {
		name, value, ok := strings.Cut(word, "=")
		if !ok || name == "" {
			a.errorf(at, "write no space around =, and put quotes around a value with spaces",
				"word %d of this line is not NAME=VALUE", i+2)
			return
		}
		variables = append(variables, &variable{name, iniValue(value), at})
	}
	a.addHosts(g, words[0], variables, at)
}

// iniValue reads a Python literal, as Ansible does, and takes anything else as text.
// Lists and dictionaries of such literals are YAML too.
func iniValue(text string) *yaml.Node {
	if match := iniLiteral.FindStringSubmatch(text); match != nil {
		return scalar(match[1] + match[2] + match[3])
	}
	if strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") {
		if value, problems := yamlfile.Parse("", []byte(text)); problems == nil {
			return value
		}
	}
	return scalar(text)
}
