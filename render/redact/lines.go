package redact

import (
	"regexp"
	"slices"
	"strings"
)

// hideInLines hides shapes, and the values of secret names with the lines that they go on in.
func (r Redactor) hideInLines(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	lines := strings.Split(text, "\n")
	labelled := false
	for i := 0; i < len(lines); i++ {
		if i > 0 {
			out.WriteByte('\n')
		}
		line, rest := r.hideShapes(lines[i]), lines[i+1:]
		var found named
		found, labelled = findSecret(line, labelled)
		value := strings.TrimSpace(line[found.value:])
		switch {
		case found.name == "":
			out.WriteString(line)
		case opensValue.MatchString(value):
			out.WriteString(line)
			below := rest[:valueBelow(line, found, rest)]
			if first := slices.IndexFunc(below, isText); first >= 0 {
				out.WriteString("\n" + lineStart.FindString(below[first]) + r.hide(strings.Join(below, "\n")))
				i += len(below)
			}
		default:
			more := rest[:continuation(line, found, value, rest)]
			out.WriteString(line[:found.value] + r.hide(value+strings.Join(more, "\n")))
			i += len(more)
		}
	}
	return out.String()
}

// named is a secret's name in a line, with the offsets of the name and of its value.
// The value goes to the line's end, as nothing tells where it ends sooner.
type named struct {
	name         string
	start, value int
}

var (
	// opensValue matches what may follow a name whose value starts on a later line.
	opensValue = regexp.MustCompile(`^(?:[&!]\S* *)?[\[\\]?$|^# `)
	lineStart  = regexp.MustCompile(`^[ \t]*(- )?`)
	lastFlag   = regexp.MustCompile(`(?i)(` + secretFlag + `)["']?,?[ \t]*(\\?)\r?$`)
	label      = regexp.MustCompile(`^["']?([\w./-]+)`)
)

// findSecret finds a line's first secret name. The name "value" is one after a label such as
// name="password", in the same line or, if wasLabelled, in the line before.
func findSecret(line string, wasLabelled bool) (found named, labelled bool) {
	for at := 0; ; {
		next := strings.IndexAny(line[at:], ":=")
		if next < 0 {
			break
		}
		sign := at + next
		at = sign + 1
		n := namedBy(line, sign)
		value := line[n.value:]
		// In YAML a bare `key` names something, as in a taint. Elsewhere it is one.
		isKey := strings.EqualFold(n.name, "key")
		isSecret := isKey && line[sign] == '=' || n.name == "value" && (wasLabelled || labelled) || isSecretName(n.name)
		if isSecret && (opensValue.MatchString(strings.TrimSpace(value)) || !harmlessValue.MatchString(value)) {
			return n, false
		}
		if n.name == "name" && containsAny(strings.ToLower(value[:min(len(value), longestLabel)]), secretStems) {
			labelled = isSecretName(strings.TrimLeft(label.FindString(value), `"'`))
		}
	}
	if strings.Contains(line, "--") {
		if flags := lastFlag.FindAllStringSubmatchIndex(line, 1); flags != nil && isSecretName(line[flags[0][2]:flags[0][3]]) {
			return named{line[flags[0][2]:flags[0][3]], flags[0][2], flags[0][4]}, false
		}
	}
	return named{}, labelled
}

const longestLabel = 200

// namedBy returns the name before the colon or equals sign at an offset.
func namedBy(line string, sign int) named {
	end := len(strings.TrimRight(strings.TrimRight(line[:sign], " \t"), `\"'`))
	start := end
	for start > 0 && isNameByte(line[start-1]) {
		start--
	}
	return named{line[start:end], start, sign + 1 + indentOf(line[sign+1:])}
}

func isNameByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b == '.' || b == '-'
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// isText reports whether a line is neither blank nor a comment.
func isText(line string) bool {
	line = strings.TrimSpace(line)
	return line != "" && line[0] != '#'
}

var (
	// mappingLine starts a mapping, whose own names say which of its values are secret.
	mappingLine = regexp.MustCompile(`^\s*(?:- +)?(?:["']?[\w./$-]+["']?[ \t]*:(?:\s|$)|"[^"]*":|[{}\]])`)
	listItem    = regexp.MustCompile(`^\s*- |,\s*$`)
	valueLine   = regexp.MustCompile(`^\s*["']?value["']?[ \t]*:[ \t]*\S`)
	// allSecret names a mapping from users or the like to secrets, unless a schema describes one.
	allSecret  = regexp.MustCompile(`(?i)(passwords|tokens)$`)
	schemaLine = regexp.MustCompile(`^"?(description|items|type|properties|additionalProperties)"?:`)
)

// valueBelow counts the lines that hold the value of a name that ends its own line.
func valueBelow(line string, n named, rest []string) int {
	first := slices.IndexFunc(rest, isText)
	if first < 0 {
		return 0
	}
	next := strings.TrimSpace(rest[first])
	isFlag := strings.HasPrefix(n.name, "--") && !strings.HasSuffix(strings.TrimSpace(line), ":")
	switch {
	case isFlag &&
		(strings.HasPrefix(strings.TrimLeft(strings.TrimPrefix(next, "- "), ` "'`), "-") || mappingLine.MatchString(next)):
		return 0 // it takes no value
	case isContinued(line):
		return continued(rest)
	case isFlag && listItem.MatchString(line):
		return first + 1
	case isFlag:
		return 0
	case mappingLine.MatchString(next) && !valueLine.MatchString(next) &&
		(!allSecret.MatchString(n.name) || schemaLine.MatchString(next)):
		return 0
	case indentOf(rest[first]) > column(line, n):
		return deeper(rest, column(line, n))
	case indentOf(rest[first]) == column(line, n) && strings.HasPrefix(next, "- "):
		return leading(rest, func(l string) bool {
			return indentOf(l) > column(line, n) || strings.HasPrefix(l, rest[first][:indentOf(rest[first])+2])
		})
	case next[0] == '"' || next[0] == '\'':
		return first + 1
	}
	return 0
}

// continuation counts the further lines of a value that starts beside its name.
func continuation(line string, n named, value string, rest []string) int {
	quote := value[:1]
	switch {
	case isContinued(line):
		return continued(rest)
	case (quote == `"` || quote == `'`) &&
		strings.Count(strings.ReplaceAll(value, `\`+quote, ""), quote)%2 == 1 && startsLine(line, n):
		return slices.IndexFunc(rest, func(l string) bool { return strings.Contains(l, quote) }) + 1
	case quote == "|" || quote == ">" || startsLine(line, n) && strings.HasSuffix(line[:n.value], ": "):
		return deeper(rest, column(line, n))
	}
	return 0
}

// startsLine reports whether a name has only a list's dash or a quote before it.
func startsLine(line string, n named) bool {
	return strings.Trim(line[:n.start], " \t-\"'") == ""
}

// column returns the indent that the lines of a name's value exceed.
func column(line string, n named) int {
	if startsLine(line, n) {
		return len(strings.TrimRight(line[:n.start], `"'`))
	}
	return indentOf(line)
}

func isContinued(line string) bool { return strings.HasSuffix(strings.TrimRight(line, " \r"), `\`) }

// continued counts the lines that follow a backslash.
func continued(lines []string) int {
	return slices.IndexFunc(lines, func(l string) bool { return !isContinued(l) }) + 1
}

func deeper(lines []string, column int) int {
	return leading(lines, func(l string) bool { return indentOf(l) > column })
}

// leading counts the first lines that belong, with the blank lines between them.
func leading(lines []string, belongs func(string) bool) (count int) {
	for i, line := range lines {
		if belongs(line) && strings.TrimSpace(line) != "" {
			count = i + 1
		} else if isText(line) {
			break
		}
	}
	return count
}
