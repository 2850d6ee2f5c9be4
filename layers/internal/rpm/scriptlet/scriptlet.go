// Package scriptlet works out what a package's scriptlets would do on a first
// installation, without running them.
//
// It follows a shell script's conditions as they would turn out in an image that
// is being built: nothing runs there, and it is on no particular hardware. Each
// command that the script reaches must either change nothing in such an image, or
// have an effect that a build can reproduce. Otherwise the script is refused.
package scriptlet

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/alternatives"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

// Effects are what a build must do in place of the scriptlets. Each list is in the order of the scripts.
type Effects struct {
	Presets, UserPresets []string // units that are enabled if a preset says so
	Enable               []string // system units that are enabled outright
	Sysusers             []string // lines of sysusers.d
	Alternatives         []alternatives.Alternative
	Shells               []string // lines to add to /etc/shells
	Edits                []Edit   // of the package's own files in /etc
	Removed              []string // the package's own files, as it names them
}

type script struct {
	name        string // as in a spec
	program     string
	body        string
	beforeFiles bool // it runs before the package's files are there
}

// Analyze returns the effects of installing a, which is one of the image's added packages. It ignores the
// scriptlets for removal, and triggers that no package fires. If it refuses a script, it still returns the
// effects of the other scripts, and those of the refused script up to the step that was refused.
func (image *Image) Analyze(a *rpm.Archive) (Effects, *Refusal) {
	sys := newSystem(image, a)
	refusal := &Refusal{}
	if err := sys.declareProvided(a.Package.Provides); err != nil {
		refusal.add("its list of users "+err.Error(), lostAccounts)
	}
	for _, s := range installScripts(a.Header, image.packages) {
		removedBefore := len(sys.effects.Removed)
		if err := sys.run(s); err != nil {
			sys.restoreFiles(removedBefore)
			refusal.add(fmt.Sprintf("its %s scriptlet %v", s.name, err), losses(a, s, err)...)
		}
	}
	if err := sys.finishShells(); err != nil {
		refusal.add(err.Error(), "its change to "+ShellsFile)
	}
	if len(refusal.Causes) == 0 {
		return sys.effects, nil
	}
	return sys.effects, refusal
}

func (sys *system) run(s script) error {
	sys.unpacked = !s.beforeFiles
	switch program := path.Base(s.program); {
	case program == "sh" || program == "bash":
		return runShell(sys, s.body)
	case program == "ldconfig": // the build sees for itself whether a node must run it
		return nil
	case s.program == "<lua>" && onlyLuaComments(s.body):
		return nil
	case s.program == "<lua>":
		return errors.New("is written in Lua")
	}
	return fmt.Errorf("is run by %s", s.program)
}

// restoreFiles undoes the removals in Effects.Removed from that index on, because the rest of a refused script
// may have been about to replace those files. A file that an alternative has already replaced stays removed.
func (sys *system) restoreFiles(from int) {
	notReplaced := func(name string) bool { return sys.made[sys.image.base.RealPath(name)] == nil }
	replaced := slices.DeleteFunc(sys.effects.Removed[from:], notReplaced)
	sys.effects.Removed = sys.effects.Removed[:from+len(replaced)]
}

func onlyLuaComments(body string) bool {
	for line := range strings.Lines(body) {
		line = strings.TrimSpace(line)
		if line != "" && (!strings.HasPrefix(line, "--") || strings.HasPrefix(line, "--[")) {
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
	plain := triggers{h, header.TriggerName, header.TriggerFlags, header.TriggerVersion,
		header.TriggerIndex, header.TriggerScripts, header.TriggerProg}
	file := triggers{h, header.FileTriggerName, header.FileTriggerFlags, 0,
		header.FileTriggerIndex, header.FileTriggerScripts, header.FileTriggerProg}
	trans := triggers{h, header.TransFileTriggerName, header.TransFileTriggerFlags, 0,
		header.TransFileTriggerIndex, header.TransFileTriggerScripts, header.TransFileTriggerProg}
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

// fired returns the scripts of the triggers for an event whose condition isMet accepts.
func (t triggers) fired(name string, event uint64, isMet func(rpm.Dep) bool) []script {
	var scripts []script
	flags, indexes := t.h.Ints(t.flags), t.h.Ints(t.indexes)
	bodies, programs := t.h.Strings(t.bodies), t.h.Strings(t.programs)
	done := map[int]bool{}
	for i, d := range rpm.Deps(t.h, t.names, t.flags, t.versions) {
		n := int(min(header.At(indexes, i), uint64(len(bodies))))
		if header.At(flags, i)&event != 0 && !done[n] && isMet(d) {
			done[n] = true
			program := cmp.Or(header.At(programs, n), "/bin/sh")
			scripts = append(scripts, script{name + " -- " + d.String(), program, header.At(bodies, n), event == triggerPreIn})
		}
	}
	return scripts
}
