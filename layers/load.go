package layers

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/projectfs"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// folder holds a project's layers.
const folder = "layers"

// Load returns a role's layers in order, each once, with all that is wrong with them.
func Load(spec Spec, role Role) ([]Layer, diag.List) {
	project, err := projectfs.Open(spec.Dir)
	if problems, failed := errors.AsType[diag.List](err); failed {
		return nil, problems
	}
	defer project.Close()
	r := &reader{project: project, distro: spec.OS.Distro(), payload: role.Payload, variables: variablesOf(spec)}
	r.findOwn()
	var loaded []Layer
	var shared *Layer
	for _, name := range role.Layers {
		if slices.ContainsFunc(loaded, func(l Layer) bool { return l.Name == name.Value }) {
			continue
		}
		layer := r.layer(name)
		if len(layer.Packages) > 0 {
			if shared == nil {
				shared = new(r.layer(yamlfile.Text{Value: r.distro.RepositoryLayer}))
			}
			layer.Repositories = append(layer.Repositories, shared.Repositories...)
		}
		loaded = append(loaded, layer)
	}
	r.problems.Add(Conflicts(loaded)...)
	r.checkPaths(loaded)
	return loaded, r.problems.Sorted()
}

// Repositories returns the repositories that the layers see, each once.
func Repositories(layers []Layer) (repositories []Repository) {
	for _, layer := range layers {
		for _, r := range layer.Repositories {
			if !slices.ContainsFunc(repositories, func(seen Repository) bool { return seen.Name == r.Name }) {
				repositories = append(repositories, r)
			}
		}
	}
	return repositories
}

// Conflicts reports a repository's name that the layers define in two ways.
func Conflicts(layers []Layer) (problems diag.List) {
	first := map[string]Repository{}
	for _, layer := range layers {
		for _, r := range layer.Repositories {
			earlier, seen := first[r.Name]
			if !seen {
				first[r.Name] = r
				continue
			}
			at, other := r.Pos, earlier.Pos
			r.Pos, earlier.Pos = (diag.Pos{}), (diag.Pos{})
			if reflect.DeepEqual(r, earlier) {
				continue
			}
			if strings.HasPrefix(at.File, builtInPrefix) {
				at, other = other, at
			}
			problems.Add(diag.Errorf(at, "duplicate", "the repository %q is defined differently at %s", r.Name, other).
				WithHint("give it another name; to use a mirror of a built-in repository, set os.mirrors"))
		}
	}
	return problems
}

// reader turns one role's definitions into layers.
type reader struct {
	project   *projectfs.FS
	own       map[string]string // the project's layers: name to file
	distro    *distro.Distro
	payload   Payload
	variables map[string]string
	problems  diag.List
}

func (r *reader) fail(at diag.Pos, rule, hint, format string, args ...any) {
	r.problems.Add(diag.Errorf(at, rule, format, args...).WithHint("%s", hint))
}

func (r *reader) findOwn() {
	files, problems := r.project.YAMLFiles(folder)
	r.problems.Add(problems...)
	r.own = map[string]string{}
	for _, file := range files {
		name := strings.TrimSuffix(path.Base(file), path.Ext(file))
		if other, taken := r.own[name]; taken {
			r.fail(diag.Pos{File: file}, "duplicate", "remove or rename one of the two",
				"%s defines the layer %s too", other, name)
		}
		r.own[name] = file
	}
}

// builtInPrefix starts the file name in a built-in layer's positions.
const builtInPrefix = "built-in:"

func (r *reader) layer(name yamlfile.Text) Layer {
	file, isOwn := r.own[name.Value]
	var data []byte
	var err error
	if isOwn {
		var problems diag.List
		data, problems = r.project.ReadFile(file, name.Pos)
		r.problems.Add(problems...)
		if problems.HasErrors() {
			return Layer{Name: name.Value}
		}
	} else if data, err = fs.ReadFile(BuiltIn(), name.Value+".yaml"); err == nil {
		file = builtInPrefix + folder + "/" + name.Value + ".yaml"
	} else {
		r.fail(name.Pos, "unknown-layer", diag.Suggest(name.Value, r.known()),
			"unknown layer %q: there is no %s/%s.yaml", name.Value, folder, name.Value)
		return Layer{Name: name.Value}
	}
	var d Definition
	problems := yamlfile.Load(file, data, &d)
	if d.Version.IsSet() || !problems.HasErrors() {
		problems.Add(yamlfile.CheckVersion(file, d.Version, Version)...)
	}
	r.problems.Add(problems...)
	layer := r.convert(name, d)
	layer.BuiltIn = !isOwn
	return layer
}

func (r *reader) known() []string {
	names := slices.Collect(maps.Keys(r.own))
	files, _ := fs.Glob(BuiltIn(), "*.yaml")
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file, ".yaml"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *reader) convert(name yamlfile.Text, d Definition) Layer {
	layer := Layer{Name: name.Value, IgnoreScriptlets: d.IgnoreScriptlets}
	for _, item := range d.Repositories {
		layer.Repositories = append(layer.Repositories, r.repository(item))
	}
	for _, item := range d.Packages {
		layer.Packages = append(layer.Packages, r.requirement(item))
	}
	for _, item := range d.Files {
		layer.Files = append(layer.Files, r.file(item))
	}
	for _, item := range d.Downloads {
		layer.Downloads = append(layer.Downloads, r.download(item, false))
	}
	var standalone []Download
	for _, item := range d.Standalone {
		standalone = append(standalone, r.download(item, true))
	}
	for _, item := range d.Certificates {
		layer.Certificates = append(layer.Certificates, r.certificate(name.Value, item))
	}
	for _, item := range d.Images {
		layer.Images = append(layer.Images, r.image(item))
	}
	if !name.IsSet() && name.Value == r.distro.RepositoryLayer &&
		!reflect.DeepEqual(layer, Layer{Name: name.Value, Repositories: layer.Repositories}) {
		r.fail(d.Version.Pos, "bad-value", "move the rest to a layer of another name",
			"the layer %s may hold repositories only", name.Value)
	}
	if r.payload == PayloadDownload {
		if len(d.Packages) > 0 && d.Standalone == nil {
			r.fail(d.Packages[0].Pos, "needs-image",
				"use `payload: image` or `extension`, or list downloads to stand in for them under `standalone`",
				"the layer %s has packages, which `payload: download` cannot deliver", name.Value)
		}
		layer.Packages, layer.Downloads = nil, append(standalone, layer.Downloads...)
	}
	return layer
}

// checkPaths reports two entries that claim one path.
func (r *reader) checkPaths(layers []Layer) {
	claimed := map[string]diag.Pos{}
	claim := func(path string, at diag.Pos) {
		if earlier, taken := claimed[path]; taken && path != "" {
			r.fail(at, "file-conflict", "remove one of the two", "%s is already written by %s", path, earlier)
		}
		claimed[path] = at
	}
	for _, layer := range layers {
		for _, f := range layer.Files {
			claim(f.Path, f.Pos)
		}
		for _, d := range layer.Downloads {
			if !d.IsFolder() {
				claim(d.Path, d.Pos)
			}
		}
	}
}
