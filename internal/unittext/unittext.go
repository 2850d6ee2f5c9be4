// Package unittext writes users' text into systemd units so that systemd reads
// the same text back: no part of it becomes a specifier, a variable, a quote,
// another command or another setting.
package unittext

import (
	"slices"
	"strings"
)

// Refusal says why a value cannot stand in a place. It never quotes the value.
type Refusal struct {
	Reason string // completes a sentence that starts with the value's name
	Hint   string
}

// CheckLine refuses a value that would end a unit's line, or join it to the next.
// after is the rest of the line.
func CheckLine(value, after string) *Refusal {
	joins := isBlank(after) && strings.HasSuffix(strings.TrimRight(value, spaces), `\`)
	if joins || strings.ContainsAny(value, lineEnds) {
		return breaksLine
	}
	return nil
}

var breaksLine = &Refusal{
	"holds a line break or ends in a backslash, which would change the unit's other settings",
	"write the value to a file, and have the unit read that",
}

const (
	spaces   = " \t"
	lineEnds = "\n\r\x00"
)

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// Quoter reads the text of one unit piece by piece, and quotes values for the point that it has reached. The zero value is at
// the start of a file.
type Quoter struct {
	section string
	started bool // the physical line has more than white space
	comment bool
	setting setting
}

// setting is the state within one logical line.
type setting struct {
	key      []byte // the line so far, until assigned is set
	assigned bool
	valueRules
	quote   byte
	escaped bool
	inWord  bool
	ended   int    // the number of finished words
	prefix  string // the characters, such as - and :, before a command's program
}

// Follow reads the next piece of the unit. The caller must also pass it whatever Quote returned.
func (q *Quoter) Follow(text string) {
	for _, c := range []byte(text) {
		switch {
		case c == '\n':
			q.endLine()
		case q.comment:
		case !q.started && (c == '#' || c == ';'):
			q.comment, q.started = true, true
		default:
			q.started = q.started || c != ' ' && c != '\t'
			q.setting.follow(c, q.section)
		}
	}
}

func (q *Quoter) endLine() {
	switch s := &q.setting; {
	case q.comment: // a continued setting goes on after a comment line
	case s.escaped:
		s.escaped = false
		s.follow(' ', q.section)
	default:
		if name, isHeader := strings.CutPrefix(strings.TrimSpace(string(s.key)), "["); isHeader {
			q.section = strings.TrimSuffix(name, "]")
		}
		*s = setting{}
	}
	q.comment, q.started = false, false
}

func (s *setting) follow(c byte, section string) {
	switch {
	case !s.assigned && c == '=':
		s.assigned, s.valueRules = true, rulesFor(section, strings.TrimSpace(string(s.key)))
	case !s.assigned:
		s.key = append(s.key, c)
	case s.escaped:
		s.escaped, s.inWord = false, true
	case c == '\\':
		s.escaped = true
	case s.quote != 0:
		if c == s.quote {
			s.quote = 0
		}
	case c == ' ' || c == '\t':
		if s.inWord {
			s.ended++
		}
		s.inWord = false
	case s.words && (c == '"' || c == '\''):
		s.quote, s.inWord = c, true
	case s.command && s.ended == 0 && !s.inWord && strings.IndexByte("@-:+!|", c) >= 0:
		s.prefix += string(c)
	default:
		s.inWord = true
	}
}

// Quote returns what to write for a value. after is the rest of the line.
//
// A value that is alone on its line is taken as whole lines of the unit, and is not changed. A value that stands as a whole
// word, with no quotes around it, is split into words at its spaces. Any other value stays within one word.
func (q *Quoter) Quote(value, after string) (string, *Refusal) {
	s := &q.setting
	switch {
	case !q.started && isBlank(after) && (!s.assigned || strings.Contains(value, "\n")):
		return value, nil
	case strings.ContainsAny(value, lineEnds):
		return "", breaksLine
	case q.comment || !s.assigned:
		return value, CheckLine(value, after)
	}
	text, refusal := value, (*Refusal)(nil)
	switch {
	case s.words && s.quote == 0 && !s.inWord && endsWord(after):
		text, refusal = q.wholeWords(value)
	case s.words:
		text = s.inWords(value, s.ended == 0)
	case s.escapes:
		text = s.withoutReplacements(strings.ReplaceAll(value, `\`, `\\`), false)
	default:
		text, refusal = s.withoutReplacements(value, false), CheckLine(value, after)
		// A % at the very end is no specifier, so it stays single. A setting such as CPUQuota=50% would refuse two.
		if s.specifiers && !s.variables && isBlank(after) {
			text = strings.TrimRight(text, spaces)
			text = strings.TrimSuffix(text, "%")
		}
	}
	if !q.started && strings.IndexAny(strings.TrimLeft(text, spaces), "#;") == 0 {
		return "", &Refusal{"starts with # or ;, which would make this line a comment", "put it on the line above"}
	}
	return text, refusal
}

func endsWord(after string) bool {
	return after == "" || strings.IndexByte(" \t\n", after[0]) >= 0 || strings.HasPrefix(after, "\\\n")
}

func (q *Quoter) wholeWords(value string) (string, *Refusal) {
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(spaces, r) })
	if len(words) > 1 && strings.ContainsAny(value, `"'\`) {
		return "", &Refusal{
			"holds spaces, and quotes or a backslash, so it is not clear where its words end",
			`for one word, put "" around the reference; for several, give each its own value`,
		}
	}
	if slices.Contains(quadletSections, q.section) && slices.Contains(words, ";") {
		return "", &Refusal{"has ; as a word, at which systemd would end Podman's command",
			"pass it in a file or in Environment="}
	}
	for i, word := range words {
		words[i] = q.setting.inWords(word, q.setting.ended+i == 0)
	}
	return strings.Join(words, " "), nil
}

// inWords quotes a value so that it stays within one word. first says whether that is the setting's first word.
func (s *setting) inWords(value string, first bool) string {
	value = s.withoutReplacements(value, first)
	special := strings.ContainsAny(value, spaces+`"'\`) || strings.IndexAny(value, "#;") == 0
	if s.quote == 0 && !special {
		return value
	}
	quote, around := string(s.quote), ""
	if s.quote == 0 {
		quote, around = `"`, `"`
	}
	return around + strings.ReplaceAll(strings.ReplaceAll(value, `\`, `\\`), quote, `\`+quote) + around
}

// withoutReplacements doubles each % and $ that systemd would replace. It replaces no variable in a program's path.
func (s *setting) withoutReplacements(value string, firstWord bool) string {
	if s.specifiers {
		value = strings.ReplaceAll(value, "%", "%%")
	}
	if s.variables && !strings.Contains(s.prefix, ":") && !(s.command && firstWord) {
		value = strings.ReplaceAll(value, "$", "$$")
	}
	return value
}
