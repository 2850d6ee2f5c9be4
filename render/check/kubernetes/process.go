package kubernetes

import (
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/render/check/model"
)

// Value is a word of a command line or the value of a setting, with its place.
type Value struct {
	Text    string
	Pos     diag.Pos
	Own     bool // the user wrote it
	Unknown bool // it has a part that only the booted node knows
}

// Flag is a flag, or a field or variable that stands for one.
type Flag struct {
	Name string // in lower case, with dashes between its words
	// Label is how the user spelled it, as in --tls-cert-file or tlsCertFile.
	Label string
	Value
	bare bool // it has no value
}

// Mount is a volume of a container.
type Mount struct {
	Target string
	Source string // empty for a volume that is not a path of the node
}

// Process is a program that the node runs, from a unit or in a container.
type Process struct {
	Program string
	Subject string // its unit or manifest
	// Settings come from files and variables. Flags override them.
	Settings, Flags []Flag
	Args            []Value // the words that are not flags

	Unit        *model.Unit // nil in a static pod
	Script      *model.File // the script that holds the call, or nil
	Pod         *Pod
	InContainer bool
	Mounts      []Mount

	release release
}

// IsComponent reports whether the program is the kubelet or a part of the control plane.
func (p *Process) IsComponent() bool { return flagTables[p.Program] != nil }

// Get returns the flag or setting that takes effect, and whether its value is not empty. The process may be nil.
func (p *Process) Get(name string) (Flag, bool) {
	if p != nil {
		for _, flags := range [][]Flag{p.Flags, p.Settings} {
			for _, f := range slices.Backward(flags) {
				if f.Name == name {
					return f, f.Text != ""
				}
			}
		}
	}
	return Flag{}, false
}

// Locate translates a path that the process opens into a path of the node. In a container, mounted is false if no volume
// covers the path, and onNode is empty if the volume is not a path of the node.
func (p *Process) Locate(name string) (onNode string, mounted bool) {
	if !p.InContainer {
		return name, true
	}
	name = path.Clean(name)
	var best Mount
	for _, m := range p.Mounts {
		if distro.Under(name, m.Target) && len(m.Target) >= len(best.Target) {
			best = m
		}
	}
	if best.Source == "" {
		return "", best.Target != ""
	}
	return path.Join(best.Source, name[len(best.Target):]), true
}

// parse takes the words that follow the program.
func (p *Process) parse(words []Value) {
	for i := 0; i < len(words); i++ {
		w := words[i]
		if !strings.HasPrefix(w.Text, "-") || strings.Trim(w.Text, "-") == "" {
			p.Args = append(p.Args, w)
			continue
		}
		f := Flag{Value: w}
		var assigned bool
		f.Label, f.Text, assigned = strings.Cut(w.Text, "=")
		if level, ok := strings.CutPrefix(f.Label, "-v"); ok && level != "" && strings.Trim(level, "0123456789") == "" {
			f.Label, f.Text, assigned = "-v", level, true
		}
		f.Name = flagName(strings.TrimLeft(f.Label, "-"))
		switch {
		case assigned:
		case i+1 < len(words) && p.takesValue(f.Name, words[i+1].Text):
			i++
			f.Text, f.Unknown = words[i].Text, f.Unknown || words[i].Unknown
		case p.kindOf(f.Name) == "bool":
			f.Text = "true"
		default:
			f.bare = true
		}
		p.Flags = append(p.Flags, f)
	}
}

func flagName(spelled string) string { return strings.ReplaceAll(strings.ToLower(spelled), "_", "-") }

// kindOf returns the type of a component's flag, or "".
func (p *Process) kindOf(name string) string {
	if !p.IsComponent() {
		return ""
	}
	if r := flagTables[p.Program]()[name]; r.removed == 0 || r.removed > p.release.Minor {
		return r.kind
	}
	return ""
}

func (p *Process) takesValue(name, next string) bool {
	if kind := p.kindOf(name); kind != "" {
		return kind != "bool" && kind != "optional"
	}
	return !strings.HasPrefix(next, "-")
}

// setVariable keeps a variable under the name of the flag that it may stand for.
func (p *Process) setVariable(name string, value Value) {
	flag := name
	if p.Program == Etcd {
		flag = strings.TrimPrefix(name, "ETCD_")
	} else if p.IsComponent() { // the others take no flags from their environment
		flag = "env-" + name
	}
	p.Settings = append(p.Settings, Flag{Name: flagName(flag), Label: name, Value: value})
}

// splitImage returns the last part of an image's repository, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(path.Base(image), ":")
	return name, tag
}

// parseCommand parses a whole command line. If the program is a shell, the words of its script count as the process's
// arguments.
func (p *Process) parseCommand(words []Value) {
	if len(words) == 0 {
		return
	}
	p.Program = path.Base(words[0].Text)
	if !p.IsShell() {
		p.parse(words[1:])
		return
	}
	var split []Value
	for _, script := range words[1:] {
		for field := range strings.FieldsSeq(script.Text) {
			w := script
			w.Text, w.Unknown = strings.Trim(strings.Replace(field, `="`, "=", 1), `"';`), strings.ContainsAny(field, "$`*")
			split = append(split, w)
		}
	}
	p.parse(split)
}

// IsShell reports whether the process runs a script, which may make the files that it names.
func (p *Process) IsShell() bool {
	return slices.Contains([]string{"sh", "bash", "ash", "dash"}, p.Program)
}
