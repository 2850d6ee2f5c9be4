package profiles

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/layers"
)

// This file finds the container images in manifests. An operator learns the images of the pods that it makes from its
// arguments, its variables, a ConfigMap or a custom resource.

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

const imageVersion = `(:\w[-\w.]*|(:\w[-\w.]*)?@sha256:[0-9a-f]{64})`

var (
	// wholeImage matches a name with a registry and a version.
	wholeImage = regexp.MustCompile(`^[-a-z0-9]+(\.[-a-z0-9]+)+(:\d+)?(/[-a-z0-9._]+)+` + imageVersion + `$`)
	// shortImage matches a name that may lack either. That is much like a path or a host's port.
	shortImage = regexp.MustCompile(`^[a-z][-a-z0-9._]*((/[-a-z0-9._]+)+` + imageVersion + `?|` + imageVersion + `)$`)
)

// imageSearch looks for the images that an object names outside its containers' `image`.
type imageSearch struct {
	file              string
	inPods            []Text
	certain, doubtful []Text
}

// namedImages returns the images that an object's pods do not run themselves, given those that they do. An image is certain
// if it has a registry and a version, and something says that it is an image. Charts and databases have such names too.
func namedImages(file string, object *yaml.Node, inPods []Text) (certain, doubtful []Text) {
	s := imageSearch{file: file, inPods: inPods}
	switch scalarAt(object, "kind") {
	case "CustomResourceDefinition", "Secret": // one has only examples and defaults, and the other must not be quoted
	case "ConfigMap":
		s.walk(yamlfile.Lookup(object, "data"), scalarAt(object, "metadata", "name"))
	default:
		s.walk(yamlfile.Lookup(object, "spec"), "")
	}
	return s.certain, s.doubtful
}

// walk searches a tree. The label is all that the tree is called: the keys above it, a variable's name, or a flag.
func (s *imageSearch) walk(n *yaml.Node, label string) {
	switch {
	case n == nil:
	case n.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			key := pair[0].Value
			if key == "value" {
				key = scalarAt(n, "name")
			}
			s.walk(pair[1], label+" "+key)
		}
	case n.Kind == yaml.SequenceNode:
		flag := ""
		for _, item := range n.Content {
			s.walk(item, label+" "+flag)
			flag = ""
			if strings.HasPrefix(item.Value, "-") && !strings.Contains(item.Value, "=") {
				flag = item.Value
			}
		}
	case strings.Contains(n.Value, "containers:"):
		s.inManifest(Text{Value: n.Value, Pos: yamlfile.PosOf(s.file, n)})
	default:
		value := n.Value
		if flag, rest, isFlag := strings.Cut(value, "="); isFlag && strings.HasPrefix(flag, "-") {
			label, value = label+" "+flag, rest
		}
		s.consider(Text{Value: value, Pos: yamlfile.PosOf(s.file, n)}, strings.ToLower(label))
	}
}

// inManifest takes the images of a pod that a value describes in YAML. A template that is not yet YAML gives none.
func (s *imageSearch) inManifest(value Text) {
	docs, _ := yamlfile.ParseAll(s.file, []byte(value.Value))
	for _, doc := range docs {
		if images, problems := PodImages(s.file, doc); problems == nil {
			for _, image := range images {
				s.certain = append(s.certain, Text{Value: image.Value, Pos: value.Pos})
			}
		}
	}
}

func (s *imageSearch) consider(value Text, label string) {
	const longestImage = 400
	if len(value.Value) > longestImage || !strings.ContainsAny(value.Value, "/:") {
		return
	}
	isWhole := wholeImage.MatchString(value.Value)
	if !isWhole && !(strings.HasSuffix(strings.TrimSpace(label), "image") && shortImage.MatchString(value.Value)) {
		return
	}
	image, problems := layers.QualifyImage(value)
	switch {
	case problems != nil, slices.ContainsFunc(s.inPods, func(t Text) bool { return t.Value == image.Value }):
	case isWhole && (strings.Contains(label, "image") || slices.ContainsFunc(s.inPods, releasedWith(image.Value))):
		s.certain = append(s.certain, image)
	default:
		s.doubtful = append(s.doubtful, image)
	}
}

// releasedWith returns a test for an image from the same account as this one, and with the same tag.
func releasedWith(image string) func(Text) bool {
	tag := func(image string) string { return image[strings.LastIndex(image, ":"):] }
	return func(other Text) bool {
		return path.Dir(other.Value) == path.Dir(image) && strings.HasSuffix(other.Value, tag(image))
	}
}
