package yamlfile

import (
	"bytes"

	"github.com/imgforge/imgforge/internal/diag"
)

// CheckCount refuses YAML or JSON text that has more than MaxValues values, without
// parsing it. The parser needs some 200 bytes for each value, and cannot be stopped half way.
func CheckCount(file string, text []byte) diag.List {
	if len(text) <= MaxValues { // no value is shorter than a byte
		return nil
	}
	c := counter{text: text, parent: -1}
	c.count(MaxValues)
	if c.values <= MaxValues {
		return nil
	}
	at := diag.Pos{File: file, Line: 1 + bytes.Count(text[:c.lineStart], []byte("\n")), Column: 1 + c.at - c.lineStart}
	return diag.List{diag.Errorf(at, "limit", "the file has more than the limit of %d values", MaxValues).
		WithHint("split it; large content belongs in a layer, or behind a URL")}
}

// counter counts values by the punctuation that introduces them, and skips scalars and comments. When in doubt it counts too
// few, which is safe because the values are counted exactly after parsing.
type counter struct {
	text          []byte
	at, lineStart int
	values        int
	flow          int  // the number of open brackets
	expecting     bool // an item may follow, in brackets
	key           int  // the column at which the line's possible key starts, or -1
	parent        int  // the column of the last key or dash, outside brackets
}

// count stops once it has seen more than limit values.
func (c *counter) count(limit int) {
	c.key = -1
	for c.at < len(c.text) && c.values <= limit {
		switch b := c.text[c.at]; {
		case b == '\n':
			c.nextLine()
		case b == ' ' || b == '\t':
			c.at++
		case b == '#', b == '%' && c.at == c.lineStart:
			c.at = c.lineEnd()
		case c.atDocumentMark():
			c.at, c.parent = c.at+3, -1
		default:
			c.token(b)
		}
	}
}

func (c *counter) token(b byte) {
	column := c.at - c.lineStart
	if c.expecting && b != ']' && b != '}' {
		c.values++
	}
	c.expecting = false
	switch {
	case c.flow == 0 && (b == '-' || b == '?' || b == ':') && c.isBlank(c.at+1):
		c.values++
		c.parent = column
		if b == ':' && c.key >= 0 {
			c.values, c.parent = c.values+1, c.key
		}
		c.at, c.key = c.at+1, -1
		return
	case c.flow == 0 && c.key < 0:
		c.key = column
	}
	switch {
	case b == '[' || b == '{':
		c.at, c.flow, c.expecting = c.at+1, c.flow+1, true
	case c.flow > 0 && (b == ']' || b == '}'):
		c.at, c.flow = c.at+1, c.flow-1
	case c.flow > 0 && b == ',':
		c.at, c.expecting = c.at+1, true
	case c.flow > 0 && b == ':':
		c.at, c.values = c.at+1, c.values+1
	case b == '"' || b == '\'':
		c.skipQuoted(b)
	case b == '&' || b == '!' || b == '*':
		for c.at++; !c.isBlank(c.at) && !c.endsFlowScalar(); {
			c.at++
		}
	case c.flow == 0 && (b == '|' || b == '>'):
		c.skipScalarLines()
	default:
		c.skipPlain()
	}
}

func (c *counter) isBlank(i int) bool {
	return i >= len(c.text) || c.text[i] == ' ' || c.text[i] == '\t' || c.text[i] == '\n'
}

func (c *counter) endsFlowScalar() bool {
	return c.flow > 0 && bytes.IndexByte([]byte(",[]{}"), c.text[c.at]) >= 0
}

func (c *counter) atDocumentMark() bool {
	rest := c.text[c.at:]
	return c.at == c.lineStart &&
		(bytes.HasPrefix(rest, []byte("---")) || bytes.HasPrefix(rest, []byte("..."))) && c.isBlank(c.at+3)
}

func (c *counter) lineEnd() int {
	if i := bytes.IndexByte(c.text[c.at:], '\n'); i >= 0 {
		return c.at + i
	}
	return len(c.text)
}

func (c *counter) nextLine() {
	c.at++
	c.lineStart, c.key = c.at, -1
}

func (c *counter) skipQuoted(quote byte) {
	for c.at++; c.at < len(c.text) && c.text[c.at] != quote; c.at++ {
		if c.text[c.at] == '\\' && quote == '"' && c.at+1 < len(c.text) {
			c.at++
		}
		if c.text[c.at] == '\n' {
			c.lineStart = c.at + 1
		}
	}
	c.at = min(c.at+1, len(c.text))
}

func (c *counter) skipPlain() {
	for c.at++; c.at < len(c.text); c.at++ {
		switch b := c.text[c.at]; {
		case b == ':' && c.isBlank(c.at+1), b == '#' && c.isBlank(c.at-1), c.endsFlowScalar():
			return
		case b == '\n' && c.flow == 0:
			c.skipScalarLines()
			return
		case b == '\n':
			c.lineStart = c.at + 1
		}
	}
}

// skipScalarLines passes over the rest of the line, and the lines after it that are indented below the scalar's key or dash.
func (c *counter) skipScalarLines() {
	for c.at = c.lineEnd(); c.at < len(c.text); c.at = c.lineEnd() {
		c.nextLine()
		line := c.text[c.at:c.lineEnd()]
		indent := len(line) - len(bytes.TrimLeft(line, " \t"))
		if indent < len(line) && indent <= c.parent || c.atDocumentMark() {
			return
		}
	}
}
