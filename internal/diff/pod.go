package diff

import (
	"cmp"
	"net"
	"path"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/kube"
	"github.com/imgforge/imgforge/internal/nodestate"
)

// Pod is what day 2 needs to know of a static pod.
type Pod struct {
	Name, Namespace string
	// Containers is how many keep running: none in a pod that runs to its end.
	Containers int
	Probes     []string // URLs on the node's own network
	Valid      bool     // whether the manifest could be read

	hostPaths []string
}

type podManifest struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Spec     struct {
		HostNetwork   bool   `yaml:"hostNetwork"`
		RestartPolicy string `yaml:"restartPolicy"`
		Containers    []containerManifest
		Volumes       []struct {
			HostPath struct{ Path string } `yaml:"hostPath"`
		}
	}
}

type containerManifest struct {
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	Get struct{ Scheme, Host, Port, Path string } `yaml:"httpGet"`
}

// Pods returns a node's static pods, by the paths of their manifests.
func Pods(s nodestate.State) map[string]Pod {
	pods := map[string]Pod{}
	for name, item := range s {
		if item.Kind == nodestate.File && path.Dir(name) == kube.ManifestDir && !strings.HasPrefix(path.Base(name), ".") {
			pods[name] = parsePod(name, item.Text)
		}
	}
	return pods
}

func parsePod(file, text string) Pod {
	var m podManifest
	err := yaml.Unmarshal([]byte(text), &m)
	pod := Pod{Name: cmp.Or(m.Metadata.Name, path.Base(file)), Namespace: cmp.Or(m.Metadata.Namespace, "default")}
	pod.Valid = err == nil && m.Kind == "Pod" && m.Metadata.Name != "" && len(m.Spec.Containers) > 0
	if cmp.Or(m.Spec.RestartPolicy, "Always") == "Always" {
		pod.Containers = len(m.Spec.Containers)
	}
	for _, c := range m.Spec.Containers {
		if url := c.probe(); url != "" && m.Spec.HostNetwork {
			pod.Probes = append(pod.Probes, url)
		}
	}
	for _, v := range m.Spec.Volumes {
		pod.hostPaths = append(pod.hostPaths, path.Clean(v.HostPath.Path))
	}
	return pod
}

// probe leaves out one without a host, which is an address that only the kubelet knows.
func (c containerManifest) probe() string {
	get := cmp.Or(c.Readiness, c.Liveness).Get
	for _, port := range c.Ports {
		if port.Name == get.Port {
			get.Port = port.Number
		}
	}
	if get.Host == "" {
		return ""
	}
	return strings.ToLower(cmp.Or(get.Scheme, "http")) + "://" + net.JoinHostPort(get.Host, get.Port) + "/" + strings.TrimPrefix(get.Path, "/")
}

// Mounts reports whether the pod has a file in a volume. All of / or /etc says nothing of what it reads.
func (p Pod) Mounts(file string) bool {
	for _, dir := range p.hostPaths {
		if file == dir || strings.Count(dir, "/") > 1 && strings.HasPrefix(file, dir+"/") {
			return true
		}
	}
	return false
}
