package profiles

import (
	"bytes"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/projectfs"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers"
)

const maxAddonDepth = 8

// Addon is a file of API objects.
type Addon struct {
	File   string // in the project
	Text   string
	Images []Text
}

// addons returns the manifests under addons/, in path order.
func (l *loader) addons() []Addon {
	l.problems.Add(l.files.SkippedFolder("addons")...)
	if !l.files.Exists("addons") {
		return nil
	}
	return l.addonsIn("addons")
}

func (l *loader) addonsIn(dir string) (addons []Addon) {
	if strings.Count(dir, "/") > maxAddonDepth {
		l.errorf(diag.Pos{File: dir}, "limit", "flatten the folders", "addons nest deeper than %d folders", maxAddonDepth)
		return nil
	}
	entries, problems := l.files.ReadDir(dir, diag.Pos{})
	l.problems.Add(problems...)
	for _, entry := range entries {
		switch file := path.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case l.files.IsFolder(file):
			addons = append(addons, l.addonsIn(file)...)
		case entry.Type() == fs.ModeSymlink && path.Ext(file) == "": // it may lead to a folder outside the project
			_, problems := l.files.Stat(file, diag.Pos{})
			l.problems.Add(problems...)
			l.problems.Add(l.files.SkippedManifest(file)...)
		case projectfs.IsYAML(entry) || strings.EqualFold(path.Ext(file), ".json"):
			addons = append(addons, l.addon(file)...)
		default:
			l.problems.Add(l.files.SkippedManifest(file)...)
		}
	}
	return addons
}

var valueReference = regexp.MustCompile(`\$\{\{ *(vars|node|cluster|kubernetes)\.`)

func (l *loader) addon(file string) []Addon {
	text, problems := l.files.ReadText(file, diag.Pos{})
	l.problems.Add(problems...)
	if problems == nil && len(bytes.TrimSpace(text)) == 0 { // a failed `helm template > FILE` leaves such a file
		l.errorf(diag.Pos{File: file, Line: 1, Column: 1}, "empty-file",
			"fill it in, remove it, or say in a # comment why it is empty", "the file is empty")
	}
	text = yamlfile.JSONAsYAML(text)
	docs, problems := yamlfile.ParseAll(file, text)
	l.problems.Add(problems...)
	if len(docs) == 0 {
		return nil
	}
	addon := Addon{File: file, Text: string(text)}
	if found := valueReference.FindStringIndex(addon.Text); found != nil {
		at := diag.Pos{File: file, Line: 1 + strings.Count(addon.Text[:found[0]], "\n"), Column: 1}
		l.warnf(at, "no-effect", "write the value out", "${{ }} is not replaced in addons")
	}
	for _, doc := range docs {
		l.checkObject(file, doc)
		images, problems := PodImages(file, doc)
		addon.Images = append(addon.Images, images...)
		l.problems.Add(problems...)
	}
	return []Addon{addon}
}

var (
	anyKind      = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
	builtInKind  = regexp.MustCompile(`^[A-Z]+[a-z][A-Za-z0-9]*$`)
	builtInGroup = regexp.MustCompile(`^([a-z]+/)?v\w+$`)
)

// isKind checks a kind's spelling. A custom resource's, whose group has a dot, may have any letter case.
func isKind(apiVersion, kind string) bool {
	if builtInGroup.MatchString(apiVersion) {
		return builtInKind.MatchString(kind)
	}
	return anyKind.MatchString(kind)
}

func (l *loader) checkObject(file string, n *yaml.Node) {
	lacks := func(keys ...string) bool {
		value := yamlfile.Lookup(n, keys...)
		return value == nil || value.Value == "" || yamlfile.IsNull(value)
	}
	kind := yamlfile.Lookup(n, "kind")
	switch items := yamlfile.Lookup(n, "items"); {
	case lacks("kind") || lacks("apiVersion"):
		l.errorf(yamlfile.PosOf(file, n), "addon", "addons/ holds plain manifests; render Helm values and templates first",
			"this is not an API object: `apiVersion` or `kind` is missing")
	case !isKind(yamlfile.Lookup(n, "apiVersion").Value, kind.Value):
		l.errorf(yamlfile.PosOf(file, kind), "addon", "spell it as the API does, as in ConfigMap",
			"%.80q is not a kind of API object", kind.Value)
	case kind.Value == "Kustomization":
		l.errorf(yamlfile.PosOf(file, kind), "addon",
			"put the output of `kubectl kustomize` here instead", "a Kustomization is not an API object")
	case items != nil && strings.HasSuffix(kind.Value, "List"):
		for _, item := range items.Content {
			l.checkObject(file, item)
		}
	case lacks("metadata", "name"):
		l.errorf(yamlfile.PosOf(file, n), "addon",
			"set metadata.name: objects are created if no object of their name exists", "this %s has no name", kind.Value)
	}
}

// PodImages returns the images of every pod or pod template in a manifest.
func PodImages(file string, n *yaml.Node) (images []Text, problems diag.List) {
	for _, key := range []string{"initContainers", "containers"} {
		containers := yamlfile.Lookup(n, key)
		if containers == nil || containers.Kind != yaml.SequenceNode {
			continue
		}
		for _, container := range containers.Content {
			if image := yamlfile.Lookup(container, "image"); image != nil && image.Value != "" {
				qualified, bad := layers.QualifyImage(Text{Value: image.Value, Pos: yamlfile.PosOf(file, image)})
				images, problems = append(images, qualified), append(problems, bad...)
			}
		}
	}
	for _, child := range n.Content {
		more, bad := PodImages(file, child)
		images, problems = append(images, more...), append(problems, bad...)
	}
	return images, problems
}
