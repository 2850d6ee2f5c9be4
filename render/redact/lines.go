package redact

import (
	"regexp"
	"slices"
	"strings"
)

// hideInLines hides the secrets that are known by their shape, and the value of each setting with a secret name. Such a
// value may continue over several lines.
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
		var found secretSetting
		found, labelled = findSecret(line, labelled)
		value := strings.TrimSpace(line[found.value:])
		switch {
		case found.name == "":
			out.WriteString(line)
		case opensValue.MatchString(value) && !isLookalike(line, found, rest):
			out.WriteString(line)
			below := rest[:countValueBelow(line, found, rest)]
			if first := slices.IndexFunc(below, isText); first >= 0 {
				out.WriteString("\n" + lineStart.FindString(below[first]) + r.hide(strings.Join(below, "\n")))
				i += len(below)
			}
		default:
			more := rest[:countValueRest(line, found, value, rest)]
			out.WriteString(line[:found.value] + r.hide(value+strings.Join(more, "\n")))
			i += len(more)
		}
	}
	return out.String()
}

// secretSetting is a setting with a secret name, with the offsets of its name and of its value in a line. The value runs
// to the end of the line, because the format is not known and so nothing says that it ends sooner.
type secretSetting struct {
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

// isLookalike reports whether a value such as !sesame, which YAML would take for a tag, an anchor or a comment, may be
// the secret itself.
func isLookalike(line string, n secretSetting, rest []string) bool {
	value := line[n.value:]
	afterEquals := strings.Contains(line[n.start:n.value], "=")
	if !strings.HasPrefix(value, "!") && !strings.HasPrefix(value, "&") {
		return afterEquals && strings.HasPrefix(value, "#")
	}
	first := slices.IndexFunc(rest, isText)
	return afterEquals || first < 0 || indentOf(rest[first]) <= column(line, n) && countValueBelow(line, n, rest) == 0
}

// findSecret finds the first setting with a secret name in a line. A setting called "value" counts if it follows a label
// such as name="password", in the same line or (wasLabelled) in the line before. labelled reports whether this line has
// such a label.
func findSecret(line string, wasLabelled bool) (found secretSetting, labelled bool) {
	for at := 0; ; {
		next := strings.IndexAny(line[at:], ":=")
		if next < 0 {
			break
		}
		sign := at + next
		at = sign + 1
		n := nameBefore(line, sign)
		value := line[n.value:]
		// Before a colon, as in a taint in YAML, a plain `key` is only a name. Before an equals sign it is a secret.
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
		if at := lastFlag.FindStringSubmatchIndex(line); at != nil && isSecretName(line[at[2]:at[3]]) {
			return secretSetting{line[at[2]:at[3]], at[2], at[4]}, false
		}
	}
	return secretSetting{}, labelled
}

const longestLabel = 200

// nameBefore returns the name before the colon or equals sign at an offset.
func nameBefore(line string, sign int) secretSetting {
	end := len(strings.TrimRight(strings.TrimRight(line[:sign], " \t"), `\"'`))
	start := end
	for start > 0 && isNameByte(line[start-1]) {
		start--
	}
	return secretSetting{line[start:end], start, sign + 1 + indentOf(line[sign+1:])}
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
	// mappingLine matches the first line of a mapping. A mapping is not hidden as a whole, because its own keys say which
	// values are secret.
	mappingLine = regexp.MustCompile(`^\s*(?:- +)?(?:["']?[\w./$-]+["']?[ \t]*:(?:\s|$)|"[^"]*":|[{}\]])`)
	listItem    = regexp.MustCompile(`^\s*- |,\s*$`)
	valueLine   = regexp.MustCompile(`^\s*["']?value["']?[ \t]*:[ \t]*\S`)
	// allSecret matches names such as "passwords", whose whole mapping is secret, unless that mapping is a schema
	// (schemaLine).
	allSecret  = regexp.MustCompile(`(?i)(passwords|tokens)$`)
	schemaLine = regexp.MustCompile(`^"?(description|items|type|properties|additionalProperties)"?:`)
)

// countValueBelow counts the lines of rest that hold a setting's value, when the value starts on the line below the name.
func countValueBelow(line string, n secretSetting, rest []string) int {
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
		return countContinued(rest)
	case isFlag && listItem.MatchString(line):
		return first + 1
	case isFlag:
		return 0
	case mappingLine.MatchString(next) && !valueLine.MatchString(next) &&
		(!allSecret.MatchString(n.name) || schemaLine.MatchString(next)):
		return 0
	case indentOf(rest[first]) > column(line, n):
		return countIndented(rest, column(line, n))
	case indentOf(rest[first]) == column(line, n) && strings.HasPrefix(next, "- "):
		return countLeading(rest, func(l string) bool {
			return indentOf(l) > column(line, n) || strings.HasPrefix(l, rest[first][:indentOf(rest[first])+2])
		})
	case next[0] == '"' || next[0] == '\'':
		return first + 1
	}
	return 0
}

// countValueRest counts the lines of rest that continue a value which starts on the name's own line.
func countValueRest(line string, n secretSetting, value string, rest []string) int {
	quote := value[:1]
	switch {
	case isContinued(line):
		return countContinued(rest)
	case (quote == `"` || quote == `'`) &&
		strings.Count(strings.ReplaceAll(value, `\`+quote, ""), quote)%2 == 1 && startsLine(line, n):
		return slices.IndexFunc(rest, func(l string) bool { return strings.Contains(l, quote) }) + 1
	case quote == "|" || quote == ">" || startsLine(line, n) && strings.HasSuffix(line[:n.value], ": "):
		return countIndented(rest, column(line, n))
	}
	return 0
}

// startsLine reports whether a name has only a list's dash or a quote before it.
func startsLine(line string, n secretSetting) bool {
	return strings.Trim(line[:n.start], " \t-\"'") == ""
}

// column returns the setting's own indent. The further lines of its value are indented more than that.
func column(line string, n secretSetting) int {
	if startsLine(line, n) {
		return len(strings.TrimRight(line[:n.start], `"'`))
	}
	return indentOf(line)
}

func isContinued(line string) bool { return strings.HasSuffix(strings.TrimRight(line, " \r"), `\`) }

// countContinued counts the lines that a backslash joins to the line before them.
func countContinued(lines []string) int {
	return slices.IndexFunc(lines, func(l string) bool { return !isContinued(l) }) + 1
}

func countIndented(lines []string, column int) int {
	return countLeading(lines, func(l string) bool { return indentOf(l) > column })
}

// countLeading counts the first lines for which belongs is true, with the blank lines and comments between them.
func countLeading(lines []string, belongs func(string) bool) (count int) {
	for i, line := range lines {
		if belongs(line) && strings.TrimSpace(line) != "" {
			count = i + 1
		} else if isText(line) {
			break
		}
	}
	return count
}
