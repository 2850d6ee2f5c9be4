package kubernetes

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/render/check/model"
)

// YAML is a file of the node as Kubernetes reads it, in YAML or JSON.
type YAML struct {
	File *model.File
	Docs []*yaml.Node
	// Syntax is set if the file cannot be parsed. It points into the user's own file.
	Syntax *diag.Finding
}

// ReadYAML parses a file, and caches the result. A file whose contents are not fully known has no documents.
func ReadYAML(f *model.File) *YAML { return model.Memo(f, readYAML) }

func readYAML(f *model.File) *YAML {
	y := &YAML{File: f}
	if !f.Known {
		return y
	}
	var problems diag.List
	y.Docs, problems = yamlfile.ParseAll(f.Path, []byte(f.Text))
	if y.Docs == nil && problems != nil && !json.Valid([]byte(f.Text)) {
		y.Syntax = new(y.place(problems[0]))
	}
	for _, doc := range y.Docs {
		markBooleans(doc)
	}
	return y
}

// markBooleans turns words such as yes and off into booleans, as Kubernetes does because it follows YAML 1.1.
func markBooleans(n *yaml.Node) {
	if n.Kind == yaml.ScalarNode && n.Style == 0 && len(n.Value) <= 3 {
		switch strings.ToLower(n.Value) {
		case "y", "yes", "on":
			n.Tag, n.Value = "!!bool", "true"
		case "n", "no", "off":
			n.Tag, n.Value = "!!bool", "false"
		}
	}
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode || i%2 == 1 {
			markBooleans(child)
		}
	}
}

// At returns the user's own place for a node of the file.
func (y *YAML) At(n *yaml.Node) diag.Pos { return y.File.At(n.Line) }

// place moves a finding from a line of the file's text to the user's own.
func (y *YAML) place(f diag.Finding) diag.Finding {
	f.Pos = y.File.At(f.Line)
	return f
}

// Value returns the scalar that keys lead to from n, or the zero Value.
func (y *YAML) Value(n *yaml.Node, keys ...string) Value {
	found := yamlfile.Lookup(n, keys...)
	if found == nil || found.Kind != yaml.ScalarNode || yamlfile.IsNull(found) {
		return Value{}
	}
	return Value{Text: found.Value, Pos: y.At(found), Own: !y.File.BuiltIn}
}

// Items returns the elements of the list that keys lead to.
func Items(n *yaml.Node, keys ...string) []*yaml.Node {
	if list := yamlfile.Lookup(n, keys...); list != nil && list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return nil
}

// filesUnder returns the regular files below a folder, with links followed, in the order of a walk.
func filesUnder(n *model.Node, dir string) (paths []string, files []*model.File) {
	dir = n.Resolve(dir)
	for _, f := range n.AllFiles() {
		if f.Kind != model.Directory && distro.Under(f.Real, dir) {
			paths = append(paths, f.Real)
		}
	}
	slices.Sort(paths)
	paths = slices.DeleteFunc(slices.Compact(paths), func(name string) bool { return n.File(name) == nil })
	for _, name := range paths {
		files = append(files, n.File(name))
	}
	return paths, files
}
