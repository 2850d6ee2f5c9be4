package ignition

import (
	"slices"
	"strings"

	vpath "github.com/coreos/vcontext/path"
	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/unittext"
	"github.com/imgforge/imgforge/internal/values"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// expansion copies a fragment's tree with its values in place. It changes only
// the text of scalars, so a value cannot change the document's structure.
type expansion struct {
	*Fragment
	set      values.Set
	size     int
	keys     []string // the path to the node that is being copied
	texts    *textSources
	problems diag.List
}

// syntax says what reads the text in a part of a fragment.
type syntax int

const (
	freeText     syntax = iota
	unitEntry           // below `systemd`
	unitFile            // a file in one of systemd's folders
	filesystem          // Butane may make a mount unit of it
	unitContents        // the text of a unit or a drop-in
)

// below returns the syntax of a key's value, in a mapping that has the syntax s.
func (s syntax) below(key string) syntax {
	switch {
	case s == freeText && key == "systemd":
		return unitEntry
	case s == freeText && key == "filesystems":
		return filesystem
	case s == unitEntry && key == "contents", s == unitFile && key == "inline":
		return unitContents
	}
	return s
}

func (x *expansion) copy(n *yaml.Node, s syntax) *yaml.Node {
	out := *n
	out.Content = nil
	switch n.Kind {
	case yaml.MappingNode:
		if s == freeText && x.isUnitFile(n) {
			s = unitFile
		}
		for i := 0; i < len(n.Content); i += 2 {
			key := *n.Content[i]
			x.keys = append(x.keys, key.Value)
			out.Content = append(out.Content, &key, x.copy(n.Content[i+1], s.below(key.Value)))
			x.keys = x.keys[:len(x.keys)-1]
		}
	case yaml.SequenceNode:
		for _, item := range n.Content {
			// Decoding skips null items, and the indexes in Butane's reports must fit this tree.
			if !yamlfile.IsNull(item) {
				out.Content = append(out.Content, x.copy(item, s))
			}
		}
	default:
		if !x.literal && strings.Contains(n.Value, "${{") && x.size <= yamlfile.MaxBytes {
			text, lines := x.text(n, s)
			secret := slices.ContainsFunc(values.Names(n.Value), values.IsSecret)
			out.Value, out.Tag, x.texts.of[&out] = text, "!!str", textSource{lines: lines, secret: secret}
		}
	}
	return &out
}

func (x *expansion) isUnitFile(entry *yaml.Node) bool {
	path := yamlfile.Lookup(entry, "path")
	if path == nil || len(x.names) == 0 {
		return false
	}
	name, _ := x.set.Expand(path.Value, diag.Pos{}) // any problem is reported when the path itself is copied
	return unittext.IsUnitPath(name)
}

// text expands a scalar line by line, so that a problem in a block has its own line.
// For each line of the result, it also returns the line that it came from.
func (x *expansion) text(n *yaml.Node, s syntax) (text string, lines []int) {
	var out strings.Builder
	var unit unittext.Quoter
	at := x.pos(n)
	for line := range strings.Lines(n.Value) {
		if n.Style&yaml.LiteralStyle != 0 {
			at.Line, at.Column = at.Line+1, 1
		}
		expanded := x.line(line, at, s, &unit)
		x.size += len(expanded)
		if x.size > yamlfile.MaxBytes {
			x.problems.Add(diag.Errorf(at, "limit",
				"with its values in place, the fragment is larger than %d MiB", yamlfile.MaxBytes>>20).
				WithHint("large content belongs in a layer"))
			break
		}
		out.WriteString(expanded)
		for range strings.Lines(expanded) {
			lines = append(lines, at.Line-n.Line)
		}
	}
	return out.String(), lines
}

// line expands one line. If the line is part of a systemd unit, the quoter has read the lines above it, and reads this one too.
func (x *expansion) line(line string, at diag.Pos, s syntax, unit *unittext.Quoter) string {
	if misplaced := x.checkSecrets(line, at, s); misplaced != nil {
		x.problems.Add(misplaced...)
		return line
	}
	followed := 0
	expanded, problems := x.set.ExpandQuoted(line, at, func(r values.Reference) string {
		text := r.Value
		var refusal *unittext.Refusal
		switch s {
		case unitContents:
			unit.Follow(r.Before[followed:])
			followed = len(r.Before)
			text, refusal = unit.Quote(r.Value, r.After)
		case unitEntry, filesystem:
			refusal = unittext.CheckLine(r.Value, r.After)
		}
		if refusal != nil {
			x.problems.Add(diag.Errorf(at, "bad-value", "${{ %s }} %s", r.Name, refusal.Reason).WithHint("%s", refusal.Hint))
		}
		return text
	})
	x.problems.Add(problems...)
	if s == unitContents {
		unit.Follow(expanded[followed:])
	}
	return expanded
}

// escapeMountUnits doubles each % in the units that `with_mount_unit` makes. Butane copies a filesystem's path, device and
// options as they are, and systemd would take a % in them for a specifier.
func escapeMountUnits(t translation) {
	for i, unit := range t.config.Systemd.Units {
		from := t.sources.Set[vpath.New("json", "systemd", "units", i, "contents").String()].From.Path
		if unit.Contents != nil && len(from) > 0 && from[0] == "storage" {
			t.config.Systemd.Units[i].Contents = new(strings.ReplaceAll(*unit.Contents, "%", "%%"))
		}
	}
}
