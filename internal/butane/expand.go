package butane

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// expansion copies a fragment's tree with its values in place. It changes only
// the text of scalars, so a value cannot change the document's structure.
type expansion struct {
	*Fragment
	set      values.Set
	size     int
	texts    *textSources
	problems diag.List
}

func (x *expansion) copy(n *yaml.Node, inUnit bool) *yaml.Node {
	out := *n
	out.Content = nil
	switch n.Kind {
	case yaml.MappingNode:
		for i := 0; i < len(n.Content); i += 2 {
			key := *n.Content[i]
			out.Content = append(out.Content, &key, x.copy(n.Content[i+1], inUnit || key.Value == "systemd"))
		}
	case yaml.SequenceNode:
		for _, item := range n.Content {
			// Decoding skips nulls, and indexes must agree with it.
			if !yamlfile.IsNull(item) {
				out.Content = append(out.Content, x.copy(item, inUnit))
			}
		}
	default:
		if !x.literal && strings.Contains(n.Value, "${{") && x.size <= yamlfile.MaxBytes {
			text, lines := x.text(n, inUnit)
			out.Value, out.Tag, x.texts.of[&out] = text, "!!str", textSource{lines: lines}
		}
	}
	return &out
}

// text expands a scalar line by line, so that a problem in a block has its own line.
// For each line of the result, it also returns the line that it came from.
func (x *expansion) text(n *yaml.Node, inUnit bool) (text string, lines []int) {
	var out strings.Builder
	at := x.pos(n)
	for line := range strings.Lines(n.Value) {
		if n.Style&yaml.LiteralStyle != 0 {
			at.Line, at.Column = at.Line+1, 1
		}
		expanded, problems := x.set.Expand(line, at)
		x.problems.Add(problems...)
		if x.size += len(expanded); x.size > yamlfile.MaxBytes {
			x.problems.Add(diag.Errorf(at, "limit", "with its values in place, the fragment is larger than %d MiB", yamlfile.MaxBytes>>20).WithHint("large content belongs in a layer"))
			break
		}
		if inUnit {
			x.keepOnOneLine(line, expanded, at)
		}
		out.WriteString(expanded)
		for range strings.Lines(expanded) {
			lines = append(lines, at.Line-n.Line)
		}
	}
	return out.String(), lines
}

// keepOnOneLine refuses a value that would end a unit's line, or join it to the
// next. A reference on a line of its own asks for whole lines, and gets them.
func (x *expansion) keepOnOneLine(line, expanded string, at diag.Pos) {
	names := values.Names(line)
	if alone := strings.TrimSpace(line); len(names) == 1 && strings.HasPrefix(alone, "${{") && strings.HasSuffix(alone, "}}") {
		return
	}
	continues := func(s string) bool { return strings.HasSuffix(strings.TrimSpace(s), `\`) }
	for _, name := range names {
		if value := x.set[name]; strings.ContainsAny(value, "\r\n") || continues(value) && continues(expanded) && !continues(line) {
			x.problems.Add(diag.Errorf(at, "bad-value", "${{ %s }} holds a line break or ends in a backslash, which would change the unit's other settings", name).
				WithHint("write the value to a file, and have the unit read that"))
		}
	}
}
