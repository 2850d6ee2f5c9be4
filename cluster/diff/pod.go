package diff

import (
	"cmp"
	"net"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
)

// Pod sums up a static pod's manifest for diff and apply.
type Pod struct {
	Name, Namespace string
	// Containers is how many keep running: none in a pod that runs to its end.
	Containers int
	Probes     []string // URLs on the node's own network
	Valid      bool     // whether the manifest could be read

	hostPaths, arguments []string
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
	var manifest corev1.Pod
	err := yaml.Unmarshal([]byte(text), &manifest)
	spec := manifest.Spec
	pod := Pod{Name: cmp.Or(manifest.Name, path.Base(file)), Namespace: cmp.Or(manifest.Namespace, corev1.NamespaceDefault)}
	pod.Valid = err == nil && manifest.Kind == "Pod" && manifest.Name != "" && len(spec.Containers) > 0
	if cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways {
		pod.Containers = len(spec.Containers)
	}
	for _, c := range spec.Containers {
		pod.arguments = slices.Concat(pod.arguments, c.Command, c.Args)
		if url := probeURL(c); url != "" && spec.HostNetwork {
			pod.Probes = append(pod.Probes, url)
		}
	}
	for _, v := range spec.Volumes {
		if v.HostPath != nil {
			pod.hostPaths = append(pod.hostPaths, path.Clean(v.HostPath.Path))
		}
	}
	return pod
}

// probeURL returns the URL of a container's HTTP readiness probe, or else of its HTTP liveness probe.
// It is empty if that probe names no host, as only the kubelet then knows the address.
func probeURL(c corev1.Container) string {
	var get *corev1.HTTPGetAction
	for _, probe := range []*corev1.Probe{c.ReadinessProbe, c.LivenessProbe} {
		if probe != nil {
			get = cmp.Or(get, probe.HTTPGet)
		}
	}
	if get == nil || get.Host == "" {
		return ""
	}
	port := get.Port.String()
	for _, named := range c.Ports {
		if named.Name == port {
			port = strconv.Itoa(int(named.ContainerPort))
		}
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	return scheme + "://" + net.JoinHostPort(get.Host, port) + "/" + strings.TrimPrefix(get.Path, "/")
}

// Mounts reports whether the pod has a file in a volume. A volume as wide as / or /etc does not count,
// as it does not show which files the pod reads.
func (p Pod) Mounts(file string) bool {
	for _, dir := range p.hostPaths {
		if file == dir || strings.Count(dir, "/") > 1 && strings.HasPrefix(file, dir+"/") {
			return true
		}
	}
	return false
}

// reloaded matches the certificates and keys that the API server and etcd read again when they change.
var reloaded = regexp.MustCompile(
	`^/etc/kubernetes/pki/(apiserver(-kubelet-client|-etcd-client)?|front-proxy-client|etcd/(server|peer))\.(crt|key)$`)

var controlPlanePod = regexp.MustCompile(`^kube-system/(etcd|kube-(apiserver|controller-manager|scheduler))$`)

// restartsFor reports whether the pod must restart when a file changes. The control plane's pods mount whole folders of
// certificates and keys. Of those that imgforge makes, each reads only the ones that its flags name.
func (p Pod) restartsFor(file string) bool {
	if !p.Mounts(file) {
		return false
	}
	ours := strings.HasPrefix(file, "/etc/kubernetes/pki/") && kube.FromStore(file)
	if !ours || !controlPlanePod.MatchString(p.Namespace+"/"+p.Name) {
		return true
	}
	names := func(argument string) bool { return strings.Contains(argument, file) }
	return slices.ContainsFunc(p.arguments, names) && !reloaded.MatchString(file)
}
