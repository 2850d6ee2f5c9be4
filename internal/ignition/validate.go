package ignition

import (
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_6/types"
	"github.com/coreos/ignition/v2/config/validate"
	vpath "github.com/coreos/vcontext/path"
	"github.com/coreos/vcontext/report"

	"github.com/imgforge/imgforge/internal/diag"
)

// validate runs all of Ignition's validation: the rules on one entry once per
// entry, and the rules between entries for every config. Merging has already
// made keys unique.
func (c *Config) validate() (problems diag.List) {
	for _, e := range c.Entries {
		problems.Add(e.validate()...)
	}
	whole := c.Ignition()
	between := whole.Validate(vpath.New("json"))
	between.Merge(whole.Storage.Validate(vpath.New("json", "storage")))
	between.Merge(whole.Systemd.Validate(vpath.New("json", "systemd")))
	for _, entry := range between.Entries {
		// Paths here are a group, a list, an index, and perhaps a field.
		path := entry.Context.Path
		first := slices.IndexFunc(c.Entries, func(e *Entry) bool { return e.section.key == path[1] })
		e := c.Entries[first+path[2].(int)]
		if link := c.linkAbove(e); link != nil && e.isBuiltIn() {
			problems.Add(diag.Errorf(link.Place().Pos, "ignition",
				"Ignition cannot write through the link %s, and imgforge puts files below it", link.Name).
				WithHint("mount a filesystem there instead"))
		} else {
			problems.Add(e.finding(entry, path[3:]))
		}
	}
	return problems
}

func (c *Config) linkAbove(e *Entry) *Entry {
	for _, link := range c.Entries {
		if link.Kind() == KindLink && strings.HasPrefix(e.Name, link.Name+"/") {
			return link
		}
	}
	return nil
}

// Faults returns the errors in the entry that merging it with another fragment's entry could not fix.
func (e *Entry) Faults() diag.List {
	e.validate()
	return e.faults
}

// isIndependent reports whether the validity of the field at path does not depend on the entry's other fields.
func (e *Entry) isIndependent(path []any) bool {
	if len(path) == 0 {
		return false
	}
	switch key := path[len(path)-1]; e.slot().space {
	case KindFile:
		return key == "path" || key == "mode" || key == "source"
	case KindUnit:
		return key == "name" || key == "contents"
	}
	return false
}

func (e *Entry) validate() diag.List {
	if e.validated {
		return e.problems
	}
	value := e.value().Interface()
	if ignition, ok := value.(types.Ignition); ok {
		ignition.Version = types.MaxVersion.String()
		value = ignition
	}
	for _, entry := range validate.ValidateWithContext(value, nil).Entries {
		f := e.finding(entry, entry.Context.Path)
		e.problems.Add(f)
		if entry.Kind.IsFatal() && e.isIndependent(entry.Context.Path) {
			e.faults.Add(f)
		}
	}
	e.problems.Add(e.openSecret()...)
	e.validated = true
	return e.problems
}

func (e *Entry) finding(entry report.Entry, path []any) diag.Finding {
	f := finding(entry, e.Place(path...).Pos, "ignition")
	if e.Name != "" {
		f.Message = string(e.Kind()) + " " + e.Name + ": " + f.Message
	}
	if len(e.Origins) > 1 {
		f.Hint += "; this entry is merged over the one from " + e.Origins[len(e.Origins)-2].String()
	}
	return f
}
