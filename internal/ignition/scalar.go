package ignition

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file writes YAML scalars, because the YAML library quotes a whole file for one trailing space or tab,
// and a quoted file is hard to read.

var (
	plain    = regexp.MustCompile(`^[A-Za-z/][A-Za-z0-9_./@+=-]*$`)
	keywords = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// appendText appends text, and the line's end, after a key or dash at indent.
func appendText(out []byte, text string, indent int) []byte {
	out = append(out, ' ')
	switch {
	case !strings.Contains(text, "\n") && plain.MatchString(text) && !keywords.MatchString(text):
		return append(append(out, text...), '\n')
	case !strings.Contains(text, "\n") || strings.TrimSpace(text) == "" || strings.ContainsFunc(text, needsEscape):
		// Go's escapes are a subset of YAML's.
		return append(strconv.AppendQuote(out, text), '\n')
	}
	out = append(out, '|')
	if strings.ContainsAny(text[:1], " \t\n") {
		out = append(out, '2')
	}
	if !strings.HasSuffix(text, "\n") {
		out = append(out, '-')
	} else if strings.HasSuffix(text, "\n\n") {
		out = append(out, '+')
	}
	out = append(out, '\n')
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		if line != "" {
			out = append(appendIndent(out, indent+2), line...)
		}
		out = append(out, '\n')
	}
	return out
}

func needsEscape(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func appendIndent(out []byte, n int) []byte { return append(out, strings.Repeat(" ", n)...) }
