// Package scriptlet works out what a package's scriptlets would do on a first
// installation, without running them.
//
// It follows a shell script's conditions as they would turn out in an image
// being built, and knows the commands that the systemd, sysusers and ldconfig
// macros of Fedora and openSUSE expand to. A script that reaches any other
// command is refused.
package scriptlet

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/rpm"
	"github.com/imgforge/imgforge/internal/rpm/header"
)

// Effects are what an image must do in the scriptlets' place. Lists are in the
// order of the scripts, without repeats.
type Effects struct {
	Presets, UserPresets []string // units that are enabled if a preset says so
	Enable               []string // system units that are enabled outright
	Sysusers             []string // lines of sysusers.d
	Ldconfig             bool
}

type script struct {
	name        string // as in a spec
	program     string
	body        string
	beforeFiles bool // it runs before the package's files are there
}

// Analyze returns the effects of installing a among installed, which are the
// packages of the base and all that are added. Scriptlets for removal and
// triggers that nothing sets off do not count. Beside a refusal, it returns the
// effects of the other scripts, and of the refused one as far as it was followed.
func Analyze(a *rpm.Archive, installed []*rpm.Package) (Effects, error) {
	sys := newSystem(a.Package, installed)
	var findings diag.List
	refuse := func(what string, err error) {
		findings.Add(diag.Errorf(diag.Pos{}, "scriptlet", "%s: its %s %v", a.Package.NEVRA(), what, err).
			WithHint("scriptlets are never run: if the package works without this one, put `ignoreScriptlets: [%s]` in its layer; if not, build with `--format containerfile`, which runs them under podman", a.Package.Name))
	}
	if err := sys.declareProvided(a.Package.Provides); err != nil {
		refuse("list of users", err)
	}
	for _, s := range installScripts(a.Header, append(slices.Clip(installed), a.Package)) {
		if err := sys.run(s); err != nil {
			refuse(s.name+" scriptlet", err)
		}
	}
	return sys.effects, findings.Err()
}

func (sys *system) run(s script) error {
	sys.unpacked = !s.beforeFiles
	switch program := path.Base(s.program); {
	case program == "sh" || program == "bash":
		return runShell(sys, s.body)
	case program == "ldconfig":
		sys.effects.Ldconfig = true
		return nil
	case s.program == "<lua>" && onlyLuaComments(s.body):
		return nil
	case s.program == "<lua>":
		return fmt.Errorf("is written in Lua")
	}
	return fmt.Errorf("is run by %s", s.program)
}

func onlyLuaComments(body string) bool {
	for line := range strings.Lines(body) {
		if line = strings.TrimSpace(line); line != "" && (!strings.HasPrefix(line, "--") || strings.HasPrefix(line, "--[")) {
			return false
		}
	}
	return true
}

// Bits of a trigger's flags.
const (
	triggerIn    = 1 << 16
	triggerPreIn = 1 << 25
)

// installScripts returns the scripts that an installation runs, in their order.
func installScripts(h *header.Header, installed []*rpm.Package) []script {
	own := func(name string, body, program header.Tag, beforeFiles bool) []script {
		if !h.Has(body) && !h.Has(program) {
			return nil
		}
		return []script{{name, cmp.Or(h.String(program), "/bin/sh"), h.String(body), beforeFiles}}
	}
	byPackage := func(d rpm.Dep) bool {
		return slices.ContainsFunc(installed, func(p *rpm.Package) bool { return p.Satisfies(d) })
	}
	byFile := func(prefix rpm.Dep) bool {
		return slices.ContainsFunc(installed, func(p *rpm.Package) bool {
			return slices.ContainsFunc(p.Files, func(path string) bool { return strings.HasPrefix(path, prefix.Name) })
		})
	}
	plain := triggers{h, header.TriggerName, header.TriggerFlags, header.TriggerVersion, header.TriggerIndex, header.TriggerScripts, header.TriggerProg}
	file := triggers{h, header.FileTriggerName, header.FileTriggerFlags, 0, header.FileTriggerIndex, header.FileTriggerScripts, header.FileTriggerProg}
	trans := triggers{h, header.TransFileTriggerName, header.TransFileTriggerFlags, 0, header.TransFileTriggerIndex, header.TransFileTriggerScripts, header.TransFileTriggerProg}
	return slices.Concat(
		own("%pretrans", header.PreTrans, header.PreTransProg, true),
		plain.fired("%triggerprein", triggerPreIn, byPackage),
		own("%pre", header.PreIn, header.PreInProg, true),
		own("%post", header.PostIn, header.PostInProg, false),
		plain.fired("%triggerin", triggerIn, byPackage),
		file.fired("%filetriggerin", triggerIn, byFile),
		own("%posttrans", header.PostTrans, header.PostTransProg, false),
		trans.fired("%transfiletriggerin", triggerIn, byFile))
}

// triggers are the tags of one family of triggers.
type triggers struct {
	h                                                 *header.Header
	names, flags, versions, indexes, bodies, programs header.Tag
}

func (t triggers) fired(name string, event uint64, setOff func(rpm.Dep) bool) []script {
	var scripts []script
	flags, indexes := t.h.Ints(t.flags), t.h.Ints(t.indexes)
	bodies, programs := t.h.Strings(t.bodies), t.h.Strings(t.programs)
	done := map[int]bool{}
	for i, d := range rpm.Deps(t.h, t.names, t.flags, t.versions) {
		n := int(min(header.At(indexes, i), uint64(len(bodies))))
		if header.At(flags, i)&event != 0 && !done[n] && setOff(d) {
			done[n] = true
			scripts = append(scripts, script{name + " -- " + d.String(), cmp.Or(header.At(programs, n), "/bin/sh"), header.At(bodies, n), event == triggerPreIn})
		}
	}
	return scripts
}
