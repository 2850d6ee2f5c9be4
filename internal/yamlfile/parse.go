// Package yamlfile is the one reader of users' YAML. It accepts files as
// editors save them, bounds their size, and reports every problem with its place.
package yamlfile

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
)

// Limits on one file. Values are counted with aliases expanded.
const (
	MaxBytes  = 16 << 20
	MaxDepth  = 64
	MaxValues = 2_000_000
)

// PosOf returns the place of n in file.
func PosOf(file string, n *yaml.Node) diag.Pos {
	return diag.Pos{File: file, Line: n.Line, Column: n.Column}
}

// Parse reads a file that holds one document. See ParseAll for the tree's form.
func Parse(file string, data []byte) (*yaml.Node, diag.List) {
	docs, problems := ParseAll(file, data)
	switch {
	case len(docs) > 1:
		problems.Add(diag.Errorf(PosOf(file, docs[1]), "yaml-documents", "a second YAML document starts here").
			WithHint("keep one document in this file: remove the `---` above, or move the rest to a file of its own"))
	case len(docs) == 0:
		if !problems.HasErrors() {
			problems.Add(diag.Errorf(diag.Pos{File: file, Line: 1, Column: 1}, "empty-file", "the file is empty").
				WithHint("fill it in or remove it"))
		}
		return nil, problems
	}
	return docs[0], problems
}

// ParseAll reads every document that is not empty. In the trees, aliases and
// merge keys are resolved and keys are unique scalars. An aliased node is
// shared, so callers must copy before they change one.
func ParseAll(file string, data []byte) ([]*yaml.Node, diag.List) {
	if len(data) > MaxBytes {
		return nil, diag.List{TooLarge(file)}
	}
	data, problems := PlainText(file, data)
	if problems != nil {
		return nil, problems
	}
	if problems := CheckCount(file, data); problems != nil {
		return nil, problems
	}
	data = JSONAsYAML(data)
	r := resolver{file: file, done: map[*yaml.Node]extent{}}
	var docs []*yaml.Node
	var total extent
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, r.problems
		} else if err != nil {
			return nil, diag.List{syntaxError(file, data, err)}
		}
		if len(doc.Content) == 0 || IsNull(doc.Content[0]) {
			continue
		}
		root, size := r.resolve(doc.Content[0], 1)
		total.add(size)
		if r.refused || r.exceeds(root, total) {
			return nil, r.problems
		}
		docs = append(docs, root)
	}
}

// TooLarge is the finding for a file beyond MaxBytes.
func TooLarge(file string) diag.Finding {
	return diag.Errorf(diag.Pos{File: file}, "limit", "the file is larger than the limit of %d MiB", MaxBytes>>20).
		WithHint("large content belongs in a layer, or behind a URL")
}

// IsNull reports whether n is an absent value.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// Lookup follows keys through mappings, and returns nil if one is absent.
func Lookup(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		if n == nil || n.Kind != yaml.MappingNode {
			return nil
		}
		var found *yaml.Node
		for i := 0; i < len(n.Content) && found == nil; i += 2 {
			if n.Content[i].Value == key {
				found = n.Content[i+1]
			}
		}
		n = found
	}
	return n
}

func syntaxError(file string, data []byte, err error) diag.Finding {
	at, message := diag.Pos{File: file}, err.Error()
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		at.Line, at.Column, message = load.Mark.Line, load.Mark.Column, load.Message
	}
	return diag.Errorf(at, "yaml-syntax", "not valid YAML: %s", message).WithHint("%s", syntaxHint(string(data), at.Line))
}

// syntaxHint looks for the usual causes of a syntax error. It also looks at the line above, because the parser notices some
// mistakes one line late.
func syntaxHint(text string, line int) string {
	lines := strings.SplitN(text, "\n", line+1)
	near := strings.Join(lines[min(max(line-2, 0), len(lines)):min(line, len(lines))], "\n")
	switch {
	case strings.HasPrefix(text, "```"):
		return "remove the ``` lines, which belong to the page that this was copied from"
	case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }):
		return "the file holds a control character, such as a colour code from a terminal"
	case strings.HasPrefix(text, "//") || strings.HasPrefix(strings.TrimSpace(near), "//") || strings.Contains(near, " // "):
		return "remove the // comment: JSON has no comments, and those of YAML start with #"
	case strings.Contains(near, "\t"):
		return "indent with spaces, not tabs"
	case strings.Contains(near, "\u00a0"):
		return "this line or the one above holds a no-break space: retype it with plain spaces"
	case strings.Contains(near, "${{"):
		return `inside [ ] or { }, put quotes around a value with ${{ }}`
	}
	return "check the indentation and quotes here and on the line above"
}
