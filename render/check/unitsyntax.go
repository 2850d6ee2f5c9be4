package check

import (
	_ "embed"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/unittext"
	"github.com/imgforge/imgforge/render/check/model"
)

//go:embed unitkeys.txt
var unitKeysText string

// unitKeys has the keys of each section, with the kind of their values: "b" for a boolean, "s" for a time span, or "" for
// anything else.
var unitKeys = sync.OnceValue(func() map[string]map[string]string {
	keys := map[string]map[string]string{"Target": {}, "Slice": {}}
	var sections []string
	for line := range strings.Lines(unitKeysText) {
		if line[0] != '\t' {
			sections = strings.Fields(line)
			continue
		}
		for _, section := range sections {
			if keys[section] == nil {
				keys[section] = map[string]string{}
			}
			for word := range strings.FieldsSeq(line) {
				key, kind, _ := strings.Cut(word, ":")
				keys[section][key] = kind
			}
		}
	}
	return keys
})

var (
	choices = map[string][]string{
		"Service.Type":         {"simple", "exec", "forking", "oneshot", "dbus", "notify", "notify-reload", "idle"},
		"Service.Restart":      {"no", "on-success", "on-failure", "on-abnormal", "on-watchdog", "on-abort", "always"},
		"Service.KillMode":     {"control-group", "mixed", "process", "none"},
		"Service.NotifyAccess": {"none", "main", "exec", "all"},
	}
	booleans = []string{"1", "yes", "y", "true", "t", "on", "0", "no", "n", "false", "f", "off"}
	timeSpan = regexp.MustCompile(`^(infinity|(\+?[0-9]*\.?[0-9]+\s*` +
		`(usec|us|µs|μs|msec|ms|seconds?|sec|s|minutes?|min|m|hours?|hr|h|days?|d|weeks?|w|months?|M|years?|y)?\s*)+)$`)
)

// unitSyntax finds lines that systemd ignores.
func unitSyntax(n *model.Node) {
	seen := map[*model.File]bool{}
	for _, u := range ownUnits(n) {
		for _, f := range u.Files() {
			if !f.BuiltIn && !seen[f] {
				seen[f] = true
				n.ReportAll(validateUnitFile(u, f), u.Name, f.Path)
			}
		}
	}
	for _, f := range ownFiles(n) {
		folder := path.Base(f.Dir())
		if f.Kind == model.Regular && path.Dir(f.Dir()) == "/etc/systemd/system" &&
			model.IsUnitName(strings.TrimSuffix(folder, ".d")) && path.Ext(folder) == ".d" && path.Ext(f.Real) != ".conf" &&
			len(model.ParseUnit(f).Sections) > 0 {
			n.Report(diag.Errorf(f.Pos, "unit-syntax", "systemd ignores %s, as a drop-in's name must end in .conf", f.Path).
				WithHint("rename it"), f.Path)
		}
	}
}

func validateUnitFile(u *model.Unit, f *model.File) (findings diag.List) {
	sections := []string{"Unit", "Install", strings.ToUpper(u.Type()[:1]) + u.Type()[1:]}
	parsed := model.ParseUnit(f)
	for _, s := range parsed.Stray {
		// The message does not quote the line, which may hold a secret.
		findings.Add(diag.Errorf(s.Pos(), "unit-syntax",
			"systemd ignores this line of %s, which is neither a [Section] nor Key=value", u.Name).
			WithHint(`to continue the line above, end that with \ and no space after it`))
	}
	for _, s := range parsed.Sections {
		if !slices.Contains(sections, s.Section) && !strings.HasPrefix(s.Section, "X-") && !u.Quadlet {
			findings.Add(diag.Errorf(s.Pos(), "unit-unknown-key", "systemd ignores the section [%s] of %s", s.Section, u.Name).
				WithHint("%s", diag.Suggest(s.Section, sections)))
		}
	}
	for _, s := range parsed.Settings {
		kind, known := unitKeys()[s.Section][s.Key]
		switch {
		case s.Section == "":
			findings.Add(diag.Errorf(s.Pos(), "unit-syntax", "systemd ignores %s= in %s, as no [Section] comes before it",
				s.Key, u.Name).WithHint("start with [%s]", sectionOf(s.Key, sections)))
		case !slices.Contains(sections, s.Section) || strings.HasPrefix(s.Key, "X-"):
		case !known:
			findings.Add(unknownKey(u, s, sections))
		default:
			findings.Add(validateValue(u, s, kind)...)
		}
	}
	return findings
}

// sectionOf returns the section that a key belongs in, or else the last of the sections.
func sectionOf(key string, sections []string) string {
	for _, section := range sections {
		if _, has := unitKeys()[section][key]; has {
			return section
		}
	}
	return sections[len(sections)-1]
}

// unknownKey returns an error for a key that is misspelt or in the wrong section. It returns a warning if ignoring the key
// does little harm, or if a later systemd may know it.
func unknownKey(u *model.Unit, s model.Setting, sections []string) diag.Finding {
	f := diag.Errorf(s.Pos(), "unit-unknown-key", "systemd ignores %s= in the section [%s] of %s", s.Key, s.Section, u.Name)
	harmless := func(key string) bool {
		return oneOf(key, "Description", "Documentation") || strings.HasPrefix(key, "StartLimit")
	}
	right := sectionOf(s.Key, sections)
	if _, elsewhere := unitKeys()[right][s.Key]; elsewhere {
		return model.WarnIf(harmless(s.Key), f.WithHint("move it to [%s]", right))
	}
	if near, ok := diag.Nearest(s.Key, slices.Sorted(maps.Keys(unitKeys()[s.Section]))); ok {
		return model.WarnIf(harmless(near), f.WithHint("did you mean %s?", near))
	}
	return model.WarnIf(true, f.WithHint("see systemd.directives(7)"))
}

func validateValue(u *model.Unit, s model.Setting, kind string) diag.List {
	if unittext.UnknownSpecifier(s.Section, s.Key, s.Value) {
		// The message does not quote the value, which may hold a password.
		return diag.List{diag.Errorf(s.Pos(), "unit-bad-value",
			"systemd cannot use %s= in %s, as it has a %% that is no specifier", s.Key, u.Name).
			WithHint("write %%%% for a percent sign")}
	}
	var hint string
	switch allowed := choices[s.Section+"."+s.Key]; {
	case s.Value == "":
	case allowed != nil && !slices.Contains(allowed, s.Value):
		hint = diag.Suggest(s.Value, allowed)
	case kind == "b" && !slices.Contains(booleans, strings.ToLower(s.Value)):
		hint = "write yes or no"
	case kind == "s" && !timeSpan.MatchString(s.Value):
		hint = "write a time span, such as 30s or 5min"
	case s.Key == "EnvironmentFile" && strings.IndexAny(strings.TrimPrefix(s.Value, "-"), "/%") != 0:
		hint = "write an absolute path"
	case s.Key == "Environment":
		words, _ := s.Words()
		for _, w := range words {
			if name, _, assigns := strings.Cut(w.Text, "="); !assigns || strings.HasPrefix(name, "-") {
				return diag.List{diag.Errorf(w.Pos, "unit-bad-value",
					"systemd cuts Environment= in %s at each space, and ignores what is then no NAME=value", u.Name).
					WithHint(`put quotes around the whole assignment: Environment="NAME=one two"`)}
			}
		}
	}
	if hint == "" {
		return nil
	}
	if strings.Contains(s.Value, " #") {
		hint = "a comment needs a line of its own"
	}
	return diag.List{diag.Errorf(s.Pos(), "unit-bad-value", "systemd ignores %s=%s in %s", s.Key, s.Value, u.Name).
		WithHint("%s", hint)}
}
