package kubernetes

import (
	"errors"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/model"
)

// tomlKey is a table's header or an assignment.
type tomlKey struct {
	path []string
	kind string // table, list, text, bool, int or other. A [[table]] is a list.
	Value
	items  []string // a list's scalars
	header bool
	file   *model.File
}

func (k tomlKey) name() string { return strings.Join(k.path, ".") }

type tomlFile struct {
	keys    []tomlKey
	fault   string // why the file cannot be read
	faultAt diag.Pos
}

func readTOML(f *model.File) *tomlFile { return model.Memo(f, parseTOML) }

func parseTOML(f *model.File) *tomlFile {
	t := &tomlFile{}
	if !f.Known {
		return t
	}
	data := []byte(strings.TrimPrefix(f.Text, "\ufeff"))
	if err := toml.Unmarshal(data, &map[string]any{}); err != nil {
		t.fault, t.faultAt = strings.TrimPrefix(err.Error(), "toml: "), f.Pos
		if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := decode.Position()
			t.faultAt = f.At(line)
		}
		return t
	}
	r := tomlReader{file: f, line: 1}
	var table []string
	for r.Reset(data); r.NextExpression(); {
		switch e := r.Expression(); e.Kind {
		case unstable.KeyValue:
			r.assignment(table, e)
		case unstable.Table:
			table = r.add(nil, e, "table").path
		case unstable.ArrayTable:
			table = r.add(nil, e, "list").path
		}
	}
	t.keys = r.keys
	return t
}

type tomlReader struct {
	unstable.Parser
	file         *model.File
	keys         []tomlKey
	offset, line int // of the last key
}

func (r *tomlReader) add(table []string, e *unstable.Node, kind string) *tomlKey {
	key := tomlKey{path: slices.Clone(table), kind: kind, header: e.Kind != unstable.KeyValue, file: r.file}
	for parts := e.Key(); parts.Next(); {
		key.path = append(key.path, string(parts.Node().Data))
		offset := max(r.offset, int(parts.Node().Raw.Offset))
		r.offset, r.line = offset, r.line+strings.Count(string(r.Data()[r.offset:offset]), "\n")
	}
	key.Pos, key.Own = r.file.At(r.line), !r.file.BuiltIn
	r.keys = append(r.keys, key)
	return &r.keys[len(r.keys)-1]
}

var tomlKinds = map[unstable.Kind]string{
	unstable.String: "text", unstable.Bool: "bool", unstable.Integer: "int",
	unstable.Array: "list", unstable.InlineTable: "table",
}

func (r *tomlReader) assignment(table []string, e *unstable.Node) {
	value := e.Value()
	key := r.add(table, e, tomlKinds[value.Kind])
	key.Text = string(value.Data)
	for items := value.Children(); value.Kind == unstable.Array && items.Next(); {
		key.items = append(key.items, string(items.Node().Data))
	}
	r.inline(key.path, value)
}

func (r *tomlReader) inline(path []string, value *unstable.Node) {
	for children := value.Children(); children.Next(); {
		if child := children.Node(); child.Kind == unstable.KeyValue {
			r.assignment(path, child)
		} else {
			r.inline(path, child)
		}
	}
}

// lastKey returns the assignment that takes effect among files that apply in order: the one in the last file that has a
// match.
func lastKey(files []*model.File, matches func(path []string) bool) (tomlKey, bool) {
	for _, f := range slices.Backward(files) {
		for _, key := range readTOML(f).keys {
			if key.kind != "table" && matches(key.path) {
				return key, true
			}
		}
	}
	return tomlKey{}, false
}

// keyPath returns a test for lastKey that matches one key, whatever its case.
func keyPath(want ...string) func([]string) bool {
	return func(path []string) bool { return slices.EqualFunc(path, want, strings.EqualFold) }
}

var kindNames = map[string]string{"table": "a table", "list": "a list",
	"text": "text in quotes", "bool": "true or false", "int": "a whole number"}

// validateKeys compares a TOML file with the keys that its reader knows. It reports an unknown table only once. If lenient
// is set, unknown keys are warnings.
func validateKeys(f *model.File, known table, reader string, lenient bool) (findings diag.List) {
	t := readTOML(f)
	if t.fault != "" {
		return diag.List{diag.Errorf(t.faultAt, "runtime-config", "%s does not start, as %s is not valid TOML: %s",
			reader, f.Path, t.fault).WithHint("check the quotes and brackets here; no key or table may appear twice")}
	}
	reported := map[string]bool{}
	for _, key := range t.keys {
		name, kind := known.resolve(key.path)
		switch {
		case kind == "" && !reported[name]:
			reported[name] = true
			findings.Add(model.WarnIf(lenient,
				diag.Errorf(key.Pos, "runtime-key", "%s has no setting %s, and silently ignores it in %s",
					reader, key.name(), f.Path).WithHint("%s", known.hint(name))))
		case kind != "" && kind != "any" && kind != key.kind:
			findings.Add(diag.Errorf(key.Pos, "runtime-config", "%s does not start, as %s in %s must be %s", reader,
				key.name(), f.Path, kindNames[kind]).WithHint("correct the value; a list of tables has [[double brackets]]"))
		}
	}
	return findings
}

// resolve returns a key's name in the table, and its kind. For an unknown key, it returns the name up to the first unknown
// part, and "".
func (t table) resolve(path []string) (name, kind string) {
	for _, part := range path {
		if name != "" {
			name += "."
		}
		if t[name+"*"].kind != "" {
			part = "*"
		}
		name += strings.ToLower(part) // the decoder folds case
		kind = t[name].kind
		if kind == "" || kind == "any" {
			break
		}
	}
	return name, kind
}

// hint says where an unknown key belongs, or which key may have been meant.
func (t table) hint(unknown string) string {
	split := func(name string) (table, key string) {
		i := strings.LastIndex(name, ".")
		return name[:max(i, 0)], name[i+1:]
	}
	table, key := split(unknown)
	var siblings, homes []string
	for name := range t {
		if home, other := split(name); home == table {
			siblings = append(siblings, other)
		} else if other == key {
			homes = append(homes, home)
		}
	}
	switch {
	case slices.Contains(homes, ""):
		return "move it above the first table"
	case homes != nil:
		return "it belongs under [" + slices.Min(homes) + "]"
	}
	return diag.Suggest(key, siblings)
}
