package butane

import (
	"slices"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	"github.com/coreos/ignition/v2/config/validate"
	vpath "github.com/coreos/vcontext/path"
	"github.com/coreos/vcontext/report"

	"github.com/imgforge/imgforge/internal/diag"
)

// validate runs all of Ignition's validation: the rules on one entry once per
// entry, and the rules between entries for every config. Merging has already
// made keys unique.
func (c *Config) validate() (problems diag.List) {
	var whole types.Config
	for _, e := range c.Entries {
		problems.Add(e.validate()...)
		e.section.join(&whole, &e.config)
	}
	between := whole.Validate(vpath.New("json"))
	between.Merge(whole.Storage.Validate(vpath.New("json", "storage")))
	between.Merge(whole.Systemd.Validate(vpath.New("json", "systemd")))
	for _, entry := range between.Entries {
		// Paths here are a group, a list, an index, and perhaps a field.
		path := entry.Context.Path
		first := slices.IndexFunc(c.Entries, func(e *Entry) bool { return e.section.key == path[1] })
		problems.Add(c.Entries[first+path[2].(int)].finding(entry, path[3:]))
	}
	return problems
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
		e.problems.Add(e.finding(entry, entry.Context.Path))
	}
	e.validated = true
	return e.problems
}

func (e *Entry) finding(entry report.Entry, path []any) diag.Finding {
	f := finding(entry, e.blame(path), "ignition")
	if e.Name != "" {
		f.Message = string(e.Kind()) + " " + e.Name + ": " + f.Message
	}
	if len(e.Origins) > 1 {
		f.Hint += "; this entry is merged over the one from " + e.Origins[len(e.Origins)-2].String()
	}
	return f
}
