package yamlfile

import (
	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
)

// extent is the size that a tree would have with its aliases expanded.
type extent struct{ values, bytes, depth int }

func (e *extent) add(child extent) {
	e.values += child.values
	e.bytes += child.bytes
	e.depth = max(e.depth, child.depth)
}

// resolver replaces aliases with the nodes that they name. Each node is
// visited once, so an alias bomb is measured without being expanded.
type resolver struct {
	file     string
	done     map[*yaml.Node]extent // anchored nodes only
	problems diag.List
	refused  bool
}

func (r *resolver) resolve(n *yaml.Node, depth int) (*yaml.Node, extent) {
	if n.Kind == yaml.AliasNode {
		size, ok := r.done[n.Alias]
		if !ok {
			r.refuse(diag.Errorf(PosOf(r.file, n), "limit", "the alias *%s is inside its own anchor", n.Value).
				WithHint("write the value out"))
		}
		return n.Alias, size
	}
	if r.exceeds(n, extent{depth: depth}) {
		return n, extent{}
	}
	size := extent{values: 1, bytes: len(n.Value)}
	for i, child := range n.Content {
		var childSize extent
		n.Content[i], childSize = r.resolve(child, depth+1)
		size.add(childSize)
		if r.refused || r.exceeds(child, size) {
			return n, size
		}
	}
	size.depth++
	if n.Kind == yaml.MappingNode {
		n.Content = r.flatten(n.Content)
	}
	if n.Anchor != "" {
		n.Anchor = ""
		r.done[n] = size
	}
	return n, size
}

// flatten applies merge keys, and drops and reports keys that repeat.
func (r *resolver) flatten(pairs []*yaml.Node) []*yaml.Node {
	var merged []*yaml.Node
	out := pairs[:0]
	seen := make(map[string]*yaml.Node, len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		key, value := pairs[i], pairs[i+1]
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.problems.Add(diag.Errorf(PosOf(r.file, key), "yaml-syntax", "a key must be plain text").
				WithHint("put quotes around text that starts with { or ["))
		case key.ShortTag() == "!!merge":
			merged = append(merged, r.mergeSources(value)...)
		case first != nil:
			r.problems.Add(diag.Errorf(PosOf(r.file, key), "duplicate-key",
				"the key %q is already set on line %d", key.Value, first.Line).WithHint("keep one of the two"))
		default:
			seen[key.Value] = key
			out = append(out, key, value)
		}
	}
	for i := 0; i < len(merged); i += 2 {
		if key := merged[i]; seen[key.Value] == nil {
			seen[key.Value] = key
			out = append(out, key, merged[i+1])
		}
	}
	return out
}

func (r *resolver) mergeSources(value *yaml.Node) (pairs []*yaml.Node) {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			r.problems.Add(diag.Errorf(PosOf(r.file, source), "yaml-syntax", "`<<` can merge only mappings").
				WithHint("name an anchor that is on a mapping"))
			continue
		}
		pairs = append(pairs, source.Content...)
	}
	return pairs
}

func (r *resolver) exceeds(n *yaml.Node, size extent) bool {
	at := PosOf(r.file, n)
	switch {
	case size.depth > MaxDepth:
		r.refuse(diag.Errorf(at, "limit", "values nest deeper than the limit of %d", MaxDepth).WithHint("flatten the structure"))
	case size.values > MaxValues || size.bytes > MaxBytes:
		r.refuse(diag.Errorf(at, "limit",
			"with aliases expanded, the file is beyond the limit of %d values or %d MiB", MaxValues, MaxBytes>>20).
			WithHint("look for aliases that repeat other aliases"))
	}
	return r.refused
}

func (r *resolver) refuse(f diag.Finding) {
	if !r.refused {
		r.refused = true
		r.problems.Add(f)
	}
}
