package kube

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// ObjectIndex tells imgforge-apply.service where each object is in its manifests.
const ObjectIndex = "/etc/imgforge/objects.index"

// Object is one API object of a manifest.
type Object struct {
	// ID stands for the object's group, kind, namespace and name.
	ID    string
	Title string // such as "Deployment kube-system/coredns"
	Text  string

	first, last int // its lines
}

// Documents splits a manifest as kubectl does. The parts, joined, are the text again.
func Documents(text string) (documents []string) {
	start, at := 0, 0
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "---") {
			documents, start = append(documents, text[start:at], line), at+len(line)
		}
		at += len(line)
	}
	return append(documents, text[start:])
}

// Objects returns the objects of a manifest, those of its lists too.
func Objects(text string) (objects []Object) {
	next := 1
	for _, document := range Documents(withoutLists(text)) {
		o := Object{Text: document, first: next}
		next += strings.Count(document, "\n")
		o.last = o.first + strings.Count(strings.TrimSuffix(document, "\n"), "\n")
		root := parseObject(document)
		if root == nil {
			continue
		}
		kind, namespace, name := field(root, "kind"), field(root, "metadata", "namespace"), field(root, "metadata", "name")
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %s",
			path.Dir(field(root, "apiVersion")), kind, cmp.Or(namespace, "default"), name))
		o.ID, o.Title = fmt.Sprintf("%x", sum[:8]), kind+" "+path.Join(namespace, name)
		objects = append(objects, o)
	}
	return objects
}

func parseObject(document string) *yaml.Node {
	if strings.HasPrefix(document, "---") || !strings.Contains(document, "kind") {
		return nil
	}
	if roots, _ := yamlfile.ParseAll("", []byte(document)); len(roots) == 1 && field(roots[0], "kind") != "" {
		return roots[0]
	}
	return nil
}

func field(n *yaml.Node, keys ...string) string {
	if value := yamlfile.Lookup(n, keys...); value != nil {
		return value.Value
	}
	return ""
}

// withoutLists gives each item of a List a document of its own. Other text stays as it is.
func withoutLists(text string) string {
	if !strings.Contains(text, "items") {
		return text
	}
	var out strings.Builder
	for _, document := range Documents(text) {
		root := parseObject(document)
		if root == nil || yamlfile.Lookup(root, "items") == nil || !strings.HasSuffix(field(root, "kind"), "List") {
			out.WriteString(document)
			continue
		}
		for _, item := range yamlfile.Lookup(root, "items").Content {
			out.WriteString("---\n" + withoutLists(marshal(item)))
		}
	}
	return out.String()
}

// objectIndex has a line for each object: its file's digest, its ID, and its first and last lines.
func objectIndex(manifests []ignition.File) ignition.File {
	index := "imgforge-objects 1\n"
	for _, manifest := range manifests {
		sum := sha256.Sum256([]byte(manifest.Text))
		for _, o := range Objects(manifest.Text) {
			index += fmt.Sprintf("%x %s %d %d\n", sum[:8], o.ID, o.first, o.last)
		}
	}
	return file(ObjectIndex, 0o600, index, "lets imgforge-apply.service create each object only once")
}
