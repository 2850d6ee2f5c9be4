package kube_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/render/nodetest"
)

const (
	manifests      = "/etc/kubernetes/manifests/"
	clusterObjects = "/etc/imgforge/manifests/10-cluster.yaml"
	kubeletDropIn  = "/etc/kubernetes/kubelet.conf.d/50-imgforge.conf"
)

var components = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

func renderNodes(t *testing.T, cluster string) map[string]*nodetest.Node {
	t.Helper()
	return nodetest.Render(t, nodetest.Project(t, map[string]string{"cluster.yaml": cluster}))
}

// facts are the scalars of YAML documents, by path. A document stands under its
// kind and name, a list's item under its name if it has one, and a flag under its name.
type facts map[string]string

func parse(t *testing.T, text string) facts {
	t.Helper()
	f := facts{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document map[string]any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return f
		} else if err != nil {
			t.Fatalf("%v in:\n%s", err, text)
		}
		path := fmt.Sprint(document["kind"])
		if metadata, ok := document["metadata"].(map[string]any); ok {
			path += fmt.Sprint("/", metadata["name"])
		}
		f.add(t, path, document)
	}
}

func (f facts) add(t *testing.T, path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, child := range value {
			f.add(t, path+"."+key, child)
		}
	case []any:
		for i, item := range value {
			key := fmt.Sprint(i)
			if named, ok := item.(map[string]any); ok && named["name"] != nil {
				key = fmt.Sprint(named["name"])
			} else if flag, ok := item.(string); ok && strings.HasPrefix(flag, "--") {
				key, item, _ = strings.Cut(flag, "=")
			}
			f.add(t, path+"["+key+"]", item)
		}
	default:
		text := fmt.Sprint(value)
		if _, twice := f[path]; twice {
			t.Errorf("%s occurs twice", path)
		}
		if !strings.HasPrefix(path, "ConfigMap/") ||
			!strings.HasPrefix(text, "apiVersion:") && !strings.Contains(text, "\napiVersion:") {
			f[path] = text
			return
		}
		for inner, text := range parse(t, text) {
			f[path+":"+inner] = text
		}
	}
}

// want checks facts under a prefix. An empty value means that there is none.
func (f facts) want(t *testing.T, prefix string, want facts) {
	t.Helper()
	for path, value := range want {
		if got := f[prefix+path]; got != value {
			t.Errorf("%s%s is %q, want %q", prefix, path, got, value)
		}
	}
}

func containerOf(name string) string { return "Pod/" + name + ".spec.containers[" + name + "]." }

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func podOf(t *testing.T, n *nodetest.Node, name string) facts {
	t.Helper()
	return parse(t, n.Text(t, manifests+name+".yaml"))
}
