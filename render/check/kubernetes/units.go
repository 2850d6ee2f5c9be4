package kubernetes

import (
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/model"
)

const kubeletUnit = "kubelet.service"

// RequiredPath is the Name of a setting that stands for a volume or a systemd credential: a path that must exist before
// the process starts.
const RequiredPath = "(required path)"

// UnitProcesses returns the processes that the user's units and their scripts run, except the kubelet.
func UnitProcesses(n *model.Node) (processes []*Process) {
	main := map[*model.Unit]*Process{}
	for _, c := range n.Calls() {
		isMain := c.How == model.BySystemd && c.Key == "ExecStart"
		if c.Unit == nil || c.Unit.BuiltIn || c.Optional ||
			isMain && c.Unit.Name == kubeletUnit || !strings.HasPrefix(c.Key, "ExecStart") {
			continue
		}
		p := unitProcess(n, c.Unit, valuesOf(n, c.Words))
		p.Script = c.Script
		if isMain && !p.InContainer {
			main[c.Unit] = p
		}
		if !p.IsShell() { // a shell is left out, because its script's calls are listed by themselves
			processes = append(processes, p)
		} else {
			delete(main, c.Unit)
		}
	}
	for _, u := range n.Units() {
		if u.BuiltIn || u.Masked || u.Type() != "service" {
			continue
		}
		if u.Quadlet {
			processes = append(processes, quadletProcess(n, u))
			continue
		}
		if main[u] == nil {
			main[u] = &Process{Program: u.Name, Subject: u.Name, Unit: u}
			processes = append(processes, main[u])
		}
		main[u].inherit(n, u)
	}
	return processes
}

// inherit adds the variables and credentials that systemd gives to a unit's processes.
func (p *Process) inherit(n *model.Node, u *model.Unit) {
	env := n.Environment(u)
	for _, v := range env.Variables {
		// Leave out a variable that a command line uses: its value may be a path in a container, or one that the command
		// writes to.
		used := slices.ContainsFunc(u.Settings, func(s model.Setting) bool {
			return strings.Contains(s.Value, "$"+v.Name) ||
				strings.Contains(s.Value, "${"+v.Name) || strings.Contains(s.Value, "--env-file")
		})
		if winner, _ := env.Lookup(v.Name); winner == v && !used {
			p.setVariable(v.Name, Value{Text: v.Value, Pos: v.Pos, Own: isOwn(v.Pos)})
		}
	}
	for _, s := range u.List("Service", "LoadCredential") {
		_, source, _ := strings.Cut(s.Value, ":")
		w := u.ExpandSpecifiers(model.Word{Text: source, Pos: s.Pos()})
		p.Settings = append(p.Settings, Flag{Name: RequiredPath, Label: s.Key, Value: valuesOf(n, []model.Word{w})[0]})
	}
}

func valuesOf(n *model.Node, words []model.Word) []Value {
	values := make([]Value, len(words))
	for i, w := range words {
		// A word that imgforge derives from a node's settings has that node's place, though the user did not write it.
		values[i] = Value{w.Text, w.Pos, isOwn(w.Pos) && (n.Spec == nil || w.Pos != n.Spec.Pos), w.Unknown}
	}
	return values
}

func unitProcess(n *model.Node, u *model.Unit, words []Value) *Process {
	p := &Process{Subject: u.Name, Unit: u}
	if len(words) > 0 && path.Base(words[0].Text) == Kubelet && n.IsKubernetes() {
		p.release.Version = n.Project.Kubernetes.Version.Value
	}
	p.parseCommand(words)
	p.release.etcd = p.Program == Etcd
	if (p.Program == "podman" || p.Program == "docker") &&
		slices.ContainsFunc(words, func(w Value) bool { return w.Text == "run" || w.Text == "create" }) {
		return containerProcess(p, words)
	}
	return p
}

// containerProcess turns a call of podman or docker into the container that it runs. It can tell the engine's flags from
// the program's only if the image is a Kubernetes component's; otherwise the result has both.
func containerProcess(engine *Process, words []Value) *Process {
	p := &Process{Program: engine.Program, Subject: engine.Subject, Unit: engine.Unit, Flags: engine.Flags, InContainer: true}
	for i, w := range words {
		if name, tag := splitImage(w.Text); flagTables[name] != nil && tag != "" &&
			!strings.ContainsAny(w.Text[:1], "-/") && !strings.Contains(w.Text, "=") {
			p.Flags = nil
			p.parseImageArgs(w.Text, words[i+1:])
			break
		}
	}
	for _, f := range engine.Flags {
		switch f.Name {
		case "v", "volume":
			p.bind(f)
		case "e", "env":
			p.assign(f.Value)
		case "mount", "secret", "pod", "volumes-from": // these may provide any path
			p.Mounts = append(p.Mounts, Mount{Target: "/"})
		}
	}
	return p
}

func quadletProcess(n *model.Node, u *model.Unit) *Process {
	p := &Process{Program: u.Name, Subject: u.Name, Unit: u, InContainer: true}
	words := func(key string) (all []Value) {
		for _, s := range u.List("Container", key) {
			split, _ := s.Words()
			for _, w := range split {
				w = u.ExpandSpecifiers(w)
				w.Unknown = w.Unknown || strings.Contains(w.Text, "$")
				all = append(all, valuesOf(n, []model.Word{w})...)
			}
		}
		return all
	}
	p.parseImageArgs(u.Value("Container", "Image"), words("Exec"))
	for _, v := range words("Volume") {
		p.bind(Flag{Label: "Volume", Value: v})
	}
	for _, v := range words("Environment") {
		p.assign(v)
	}
	if u.Value("Container", "Mount")+u.Value("Container", "PodmanArgs")+
		u.Value("Container", "Pod")+u.Value("Container", "Secret") != "" {
		p.Mounts = append(p.Mounts, Mount{Target: "/"})
	}
	return p
}

// bind takes SOURCE:TARGET[:OPTIONS]. The target counts as a path that the program opens.
func (p *Process) bind(volume Flag) {
	parts := strings.Split(volume.Text, ":")
	if len(parts) < 2 || !path.IsAbs(parts[1]) {
		return
	}
	m := Mount{Target: path.Clean(parts[1])}
	if path.IsAbs(parts[0]) && !volume.Unknown {
		m.Source = parts[0]
	}
	volume.Name, volume.Text = RequiredPath, m.Target
	p.Mounts, p.Settings = append(p.Mounts, m), append(p.Settings, volume)
}

func (p *Process) assign(v Value) {
	if name, text, ok := strings.Cut(v.Text, "="); ok {
		v.Text = text
		p.setVariable(name, v)
	}
}

func isArgumentVariable(name string) bool {
	return strings.HasPrefix(name, "KUBELET_") && strings.HasSuffix(name, "ARGS")
}

// checkHiddenArguments finds kubelet flags in a variable that a later assignment replaces.
func checkHiddenArguments(n *model.Node) {
	u := n.Unit(kubeletUnit)
	if u == nil || u.BuiltIn {
		return
	}
	env := n.Environment(u)
	for _, v := range env.Variables {
		winner, _ := env.Lookup(v.Name)
		if isArgumentVariable(v.Name) && isOwn(v.Pos) && !strings.Contains(winner.Value, v.Value) {
			where := winner.Pos.String()
			if winner.InFile != nil {
				where = winner.InFile.Path
			}
			n.Report(diag.Warnf(v.Pos, "no-effect",
				"the kubelet never gets these flags, as %s is set again in %s", v.Name, where).
				WithHint("put all of the flags in one assignment of KUBELET_EXTRA_ARGS; "+
					"an EnvironmentFile wins over Environment="), kubeletUnit)
		}
	}
}
