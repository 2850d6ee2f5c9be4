package ignition

import (
	"bytes"
	"compress/gzip"
	"io"

	"github.com/coreos/ignition/v2/config/v3_6/types"
	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// Place is where a value was written.
type Place struct {
	diag.Pos
	// BuiltIn is set if imgforge wrote the value, and not the user.
	BuiltIn bool
	// Written is a scalar as the source spells it.
	Written string

	block bool // the text's lines follow the line of Pos
	text  textSource
}

// textSource says where a scalar's text came from, if its lines are not the lines that were written in the fragment.
type textSource struct {
	file   string // a local file
	lines  []int  // for each line, the block's line that it was expanded from
	secret bool   // it has one of the user's secrets
}

// textSources has the textSource of each such scalar in one translation of a fragment.
type textSources struct{ of map[*yaml.Node]textSource }

// within returns the part that is about one entry, so that the entry does not keep the whole translation in memory.
func (t *textSources) within(entry *yaml.Node) *textSources {
	if t == nil {
		return nil
	}
	part := &textSources{map[*yaml.Node]textSource{}}
	var visit func(n *yaml.Node)
	visit = func(n *yaml.Node) {
		if source, ok := t.of[n]; ok {
			part.of[n] = source
		}
		for _, child := range n.Content {
			visit(child)
		}
	}
	visit(entry)
	return part
}

// At returns the place of a line of the value's text, counted from 1. Text
// that is quoted, folded or encoded has one place for all its lines.
func (p Place) At(line int) diag.Pos {
	switch {
	case p.text.file != "":
		return diag.Pos{File: p.text.file, Line: line, BuiltInFile: p.BuiltInFile}
	case !p.block:
		return p.Pos
	case line >= 1 && line <= len(p.text.lines):
		line = p.text.lines[line-1]
	}
	return diag.Pos{File: p.File, Line: p.Line + line, BuiltInFile: p.BuiltInFile}
}

// Item is a step to an element of a list: the one whose field Key equals Value or, if Key is empty, that itself equals Value.
type Item struct{ Key, Value string }

// Place returns where a field of the entry was written or, if it was not, where its nearest parent was. Each step is a key as
// Ignition spells it, an index, or an Item.
func (e *Entry) Place(steps ...any) Place {
	place, best := Place{Pos: e.Origins[len(e.Origins)-1].Pos, BuiltIn: true}, -1
	for _, origin := range e.Origins {
		if origin.source == nil {
			continue
		}
		// If two origins match equally many steps, the later one wins, as it did in the merge.
		if n, depth := descend(origin.source, steps); depth >= best {
			place, best = origin.place(n), depth
		}
	}
	return place
}

// ContentsPlace returns where a file's contents were written.
func (e *Entry) ContentsPlace() Place {
	for i := len(e.Origins) - 1; i >= 0; i-- {
		origin := e.Origins[i]
		if origin.source == nil {
			return Place{Pos: origin.Pos, BuiltIn: true}
		}
		if n := resourceNode(yamlfile.Lookup(origin.source, "contents")); n != nil {
			return origin.place(n)
		}
	}
	return e.Place()
}

// AppendPlaces returns where each of a file's `append` items was written.
func (e *Entry) AppendPlaces() (places []Place) {
	for _, origin := range e.Origins {
		for _, item := range items(origin.source, "append") {
			if n := resourceNode(item); n != nil {
				item = n
			}
			places = append(places, origin.place(item))
		}
	}
	return places
}

func resourceNode(resource *yaml.Node) *yaml.Node {
	for _, key := range []string{"inline", "source"} {
		if has(resource, key) {
			return yamlfile.Lookup(resource, key)
		}
	}
	return nil
}

// pos returns the position of a node of the origin's fragment.
func (o Origin) pos(n *yaml.Node) diag.Pos {
	at := o.Pos
	at.Line, at.Column = n.Line, n.Column
	return at
}

func (o Origin) place(n *yaml.Node) Place {
	place := Place{Pos: o.pos(n), BuiltIn: o.author != ByUser, Written: n.Value, block: n.Style&yaml.LiteralStyle != 0}
	if o.texts != nil {
		place.text = o.texts.of[n]
	}
	return place
}

// Ignition returns a config that holds the entry alone. The caller must not change it.
func (e *Entry) Ignition() *types.Config { return &e.config }

// Generated returns what the entry was made from, if it is a File that no fragment changes.
func (e *Entry) Generated() *File { return e.generated }

// Data returns the bytes that Ignition gets from a resource, if the config holds them.
func Data(r types.Resource) ([]byte, bool) {
	compressed := r.Compression != nil && *r.Compression == "gzip"
	if compressed {
		r.Compression = nil
	}
	data, ok := embedded(r)
	if !ok || !compressed {
		return data, ok
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, false
	}
	data, err = io.ReadAll(io.LimitReader(reader, maxLocalBytes+1))
	return data, err == nil && len(data) <= maxLocalBytes
}
