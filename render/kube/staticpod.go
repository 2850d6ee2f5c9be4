package kube

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/profiles"
)

// unconfined is the SELinux type of pods that use the host's files. The policy
// lets an ordinary container read neither /etc/kubernetes nor /var/lib/etcd.
const unconfined = "spc_t"

// component is one static pod. The base is what kubeadm would write by itself.
// The extras are imgforge's and the user's, and kubeadm's configuration repeats
// them so that an upgrade keeps them.
type component struct {
	name, image         string
	baseArgs, extraArgs map[string]string
	baseVolumes         []volume
	extraVolumes        []volume
	annotations         map[string]string
	requests            map[string]string
	health              health
}

// health is where a component answers probes. It has no readiness probe without ready.
type health struct {
	scheme, host         string
	port                 int
	started, live, ready string
}

// volume is a host path, as kubeadm's configuration spells it.
type volume struct {
	Name      string `yaml:"name"`
	HostPath  string `yaml:"hostPath"`
	MountPath string `yaml:"mountPath"`
	ReadOnly  bool   `yaml:"readOnly,omitempty"`
	PathType  string `yaml:"pathType,omitempty"`
}

func readable(name, dir string) volume { return volume{name, dir, dir, true, "DirectoryOrCreate"} }
func writable(name, dir string) volume { return volume{name, dir, dir, false, "DirectoryOrCreate"} }

func kubeconfigVolume(path string) volume {
	return volume{"kubeconfig", path, path, true, "FileOrCreate"}
}

// with adds the user's settings.
func (c component) with(user profiles.ComponentFile) component {
	if c.extraArgs == nil {
		c.extraArgs = map[string]string{}
	}
	for name, value := range user.ExtraArgs {
		text := literal(value.Value)
		if slices.Contains(listFlags, name) {
			text = mergeList(name, cmp.Or(c.extraArgs[name], c.baseArgs[name]), text)
		}
		c.extraArgs[name] = text
	}
	for _, item := range user.ExtraVolumes {
		v := item.Value
		c.extraVolumes = addVolumes(c.extraVolumes,
			volume{v.Name.Value, v.HostPath.Value, v.MountPath.Or(v.HostPath.Value), v.ReadOnly, v.PathType.Value})
	}
	c.health = c.health.at(c.extraArgs["bind-address"], c.extraArgs["secure-port"])
	return c
}

// at lets probes follow a component to another address or port. Either may be empty.
func (h health) at(address, port string) health {
	if address != "0.0.0.0" && address != "::" {
		h.host = cmp.Or(address, h.host)
	}
	if number, err := strconv.Atoi(port); err == nil {
		h.port = number
	}
	return h
}

// literal protects text from the kubelet, which expands $(NAME) and $$ in a command.
func literal(text string) string {
	if strings.Contains(text, "$(") || strings.Contains(text, "$$") {
		return strings.ReplaceAll(text, "$", "$$")
	}
	return text
}

// expanded undoes literal, as the kubelet would.
func expanded(text string) string { return strings.ReplaceAll(text, "$$", "$") }

// addVolumes lets a later volume replace one with its name or its place in the pod.
func addVolumes(volumes []volume, later ...volume) []volume {
	volumes = slices.Clone(volumes)
	for _, v := range later {
		volumes = append(slices.DeleteFunc(volumes,
			func(old volume) bool { return old.Name == v.Name || old.MountPath == v.MountPath }), v)
	}
	return volumes
}

// mounted returns volumes as a pod and its container spell them.
func mounted(volumes []volume) (sources []podVolume, mounts []volumeMount) {
	for _, v := range volumes {
		source := podVolume{Name: v.Name}
		source.HostPath.Path, source.HostPath.Type = v.HostPath, v.PathType
		sources, mounts = append(sources, source), append(mounts, volumeMount{v.Name, v.MountPath, v.ReadOnly})
	}
	return sources, mounts
}

func (c component) command() []string {
	command, args := []string{c.name}, maps.Clone(c.baseArgs)
	maps.Copy(args, c.extraArgs)
	for _, name := range slices.Sorted(maps.Keys(args)) {
		command = append(command, "--"+name+"="+args[name])
	}
	return command
}

func (c component) manifest() ignition.File {
	p := pod{APIVersion: "v1", Kind: "Pod"}
	p.Metadata.Name, p.Metadata.Namespace, p.Metadata.Annotations = c.name, "kube-system", c.annotations
	p.Metadata.Labels = map[string]string{"component": c.name, "tier": "control-plane"}
	p.Spec.HostNetwork, p.Spec.Priority, p.Spec.PriorityClassName = true, 2000001000, "system-node-critical"
	p.Spec.SecurityContext.SeccompProfile, p.Spec.SecurityContext.SELinuxOptions = typed{"RuntimeDefault"}, typed{unconfined}

	const portName = "probe-port"
	check := func(path string, delay, period, failures int) *probe {
		if path == "" {
			return nil
		}
		return &probe{httpGet{c.health.scheme, c.health.host, portName, path}, delay, period, 15, failures}
	}
	main := container{
		Name: c.name, Image: c.image, ImagePullPolicy: "IfNotPresent", Command: c.command(),
		Ports:          []containerPort{{portName, c.health.port, "TCP"}},
		StartupProbe:   check(c.health.started, 10, 10, 24),
		LivenessProbe:  check(c.health.live, 10, 10, 8),
		ReadinessProbe: check(c.health.ready, 0, 1, 3),
	}
	main.Resources.Requests = c.requests
	p.Spec.Volumes, main.VolumeMounts = mounted(addVolumes(c.baseVolumes, c.extraVolumes...))
	p.Spec.Containers = []container{main}
	return file(ManifestDir+"/"+c.name+".yaml", 0o600, marshal(p), "static pod")
}

func (c *Cluster) components(n *profiles.Node) []component {
	return []component{c.etcd(n), c.apiServer(n), c.controllerManager(), c.scheduler()}
}

func (c *Cluster) staticPods(n *profiles.Node) (files []ignition.File) {
	for _, component := range c.components(n) {
		files = append(files, component.manifest())
	}
	return files
}
