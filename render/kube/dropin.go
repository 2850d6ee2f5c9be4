package kube

import (
	"maps"
	"slices"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/profiles"
)

const (
	kubeletAPIVersion = "kubelet.config.k8s.io/v1beta1"
	kubeletKind       = "KubeletConfiguration"
)

// checkKubelet checks a `kubelet` mapping. The kubelet itself only logs an
// unknown field, and exits over one of the wrong type.
func (c *Cluster) checkKubelet(file string, settings *yaml.Node) (problems diag.List) {
	if settings.Kind != yaml.MappingNode {
		return diag.List{diag.Errorf(yamlfile.PosOf(file, settings), "wrong-type", "kubelet must be a mapping").
			WithHint("write KubeletConfiguration fields, such as `maxPods: 60`")}
	}
	for pair := range slices.Chunk(settings.Content, 2) {
		name, value, at := pair[0].Value, pair[1], yamlfile.PosOf(file, pair[0])
		switch field, known := kubeletFields[""][name]; {
		case name == "apiVersion" || name == "kind" || name == "registerWithTaints":
			problems.Add(diag.Errorf(at, "unknown-key", "imgforge sets the kubelet's %s", name).
				WithHint("remove it; taints go under `taints`"))
		case !known:
			f := diag.Errorf(at, "unknown-key", "the kubelet has no setting %q", name).
				WithHint("%s", diag.Suggest(name, slices.Collect(maps.Keys(kubeletFields[""])))).Because(yamlfile.ErrUnknownKey)
			if !c.knowsAllFields() {
				f.Severity = diag.Warning
			}
			problems.Add(f)
		case !c.hasKubeletField(field):
			problems.Add(diag.Errorf(at, "unknown-key", "the kubelet has %s only from Kubernetes 1.%d", name, field.since).
				WithHint("remove it, or raise kubernetes.version").Because(yamlfile.ErrUnknownKey))
		case !yamlfile.IsNull(value) && !field.kind.accepts(value):
			problems.Add(diag.Errorf(yamlfile.PosOf(file, value), "wrong-type", "the kubelet's %s must be %s", name, field.kind).
				WithHint("see the KubeletConfiguration reference"))
		default:
			problems.Add(checkEntries(file, name, value)...)
		}
	}
	return problems
}

// checkEntries checks the values of a mapping whose keys are the user's to choose.
func checkEntries(file, name string, value *yaml.Node) (problems diag.List) {
	want := text
	if name == "featureGates" {
		want = boolean
	} else if kubeletFields[""][name].kind != textByKey {
		return nil
	}
	for pair := range slices.Chunk(value.Content, 2) {
		if !yamlfile.IsNull(pair[1]) && !want.accepts(pair[1]) {
			problems.Add(diag.Errorf(yamlfile.PosOf(file, pair[1]), "wrong-type", "%q in the kubelet's %s must be %s",
				pair[0].Value, name, want).WithHint("see the KubeletConfiguration reference"))
		}
	}
	return problems
}

func (t fieldType) accepts(n *yaml.Node) bool {
	switch tag := n.ShortTag(); t {
	case boolean:
		return tag == "!!bool"
	case integer:
		return tag == "!!int"
	case number:
		return tag == "!!int" || tag == "!!float"
	case duration:
		_, err := time.ParseDuration(n.Value)
		return err == nil
	case text:
		return n.Kind == yaml.ScalarNode
	case list:
		return n.Kind == yaml.SequenceNode
	default:
		return n.Kind == yaml.MappingNode
	}
}

// kubeletDropIn holds the user's `kubelet` settings and the node's taints.
func kubeletDropIn(n *profiles.Node) ignition.File {
	f := file(configDir+"/kubelet.conf.d/50-imgforge.conf", 0o600,
		"apiVersion: "+kubeletAPIVersion+"\nkind: "+kubeletKind+"\n", "kubelet settings and taints")
	if taints := n.ParsedTaints(); taints != nil {
		f.Text += marshal(map[string][]profiles.Taint{"registerWithTaints": taints})
		f.Origin.Pos = n.Taints[len(n.Taints)-1].Pos
	}
	settings := &yaml.Node{Kind: yaml.MappingNode}
	for _, level := range n.Kubelet {
		settings, f.Origin.Pos = overlay(settings, level.Value), level.Pos
	}
	if len(settings.Content) == 0 {
		return f
	}
	for i := 0; i < len(settings.Content); i += 2 {
		kind := kubeletFields[""][settings.Content[i].Value].kind
		settings.Content[i] = plainCopy(settings.Content[i], true)
		settings.Content[i+1] = plainCopy(settings.Content[i+1], kind == text || kind == duration || kind == textByKey)
	}
	f.Text += marshal(settings)
	return f
}

// overlay merges mappings by key, into a new one. Any other value replaces.
func overlay(earlier, later *yaml.Node) *yaml.Node {
	if earlier.Kind != yaml.MappingNode || later.Kind != yaml.MappingNode {
		return later
	}
	merged := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(earlier.Content, 2) {
		value := pair[1]
		if next := yamlfile.Lookup(later, pair[0].Value); next != nil {
			value = overlay(value, next)
		}
		merged.Content = append(merged.Content, pair[0], value)
	}
	for pair := range slices.Chunk(later.Content, 2) {
		if yamlfile.Lookup(earlier, pair[0].Value) == nil {
			merged.Content = append(merged.Content, pair...)
		}
	}
	return merged
}

// plainCopy copies a tree without its comments and styles. With asText, its
// scalars become strings, so that `cpu: 1` is what the kubelet wants.
func plainCopy(n *yaml.Node, asText bool) *yaml.Node {
	out := &yaml.Node{Kind: n.Kind, Value: n.Value}
	if n.Kind == yaml.ScalarNode && !yamlfile.IsNull(n) && (asText || n.ShortTag() == "!!str") {
		if err := out.Encode(n.Value); err != nil {
			panic(err) // any string can be encoded
		}
	}
	for _, child := range n.Content {
		out.Content = append(out.Content, plainCopy(child, asText))
	}
	return out
}
