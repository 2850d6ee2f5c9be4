//go:build real

package kube_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// staticPod is what the tests need of a manifest to stand in for the kubelet.
type staticPod struct {
	Spec struct {
		Volumes []struct {
			Name     string
			HostPath struct{ Path, Type string } `yaml:"hostPath"`
		}
		Containers []struct {
			Command      []string
			VolumeMounts []struct {
				Name      string
				MountPath string `yaml:"mountPath"`
			} `yaml:"volumeMounts"`
		}
	}
}

// startPod runs a static pod's command in a root that has only the pod's volumes.
func (m machine) startPod(t *testing.T, name string) *process {
	t.Helper()
	var pod staticPod
	must(t, yaml.Unmarshal([]byte(m.read(t, manifests+name+".yaml")), &pod))
	sources := map[string]string{}
	for _, v := range pod.Spec.Volumes {
		sources[v.Name] = m.path(v.HostPath.Path)
		if v.HostPath.Type == "DirectoryOrCreate" {
			must(t, os.MkdirAll(sources[v.Name], 0o755))
		}
	}
	container := machine{namespaces: m.namespaces, root: t.TempDir()}
	container.install(t)
	var pairs []string
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		pairs = append(pairs, sources[mount.Name], mount.MountPath)
	}
	container.mount(t, pairs...)
	command := pod.Spec.Containers[0].Command
	if name == "etcd" { // on a node, etcd.sh gives it its first data; the lab tests that
		command = append(command, "--initial-cluster-state=new")
	}
	return container.start(t, command...)
}

// passes reports whether a pod passes one of its own probes, or has none of that kind.
func (m machine) passes(t *testing.T, name, probe string) bool {
	f, c := parse(t, m.read(t, manifests+name+".yaml")), containerOf(name)
	get := c + probe + ".httpGet."
	if f[get+"path"] == "" {
		return true
	}
	host := net.JoinHostPort(f[get+"host"], f[c+"ports["+f[get+"port"]+"].containerPort"])
	_, err := m.try("curl", "--silent", "--fail", "--insecure", "--max-time", "10",
		fmt.Sprint(strings.ToLower(f[get+"scheme"]), "://", host, f[get+"path"]))
	return err == nil
}

func (m machine) awaitPod(t *testing.T, name string, p *process) {
	t.Helper()
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		p.until(t, name+"'s "+probe, func() bool { return m.passes(t, name, probe) })
	}
}

// startControlPlane starts the pods in turn, as nothing here restarts one that was too early.
func (m machine) startControlPlane(t *testing.T) {
	t.Helper()
	for _, name := range components {
		m.awaitPod(t, name, m.startPod(t, name))
	}
}

// startUnit runs a service's last ExecStart with its environment, as systemd would.
func (m machine) startUnit(t *testing.T, unit string, more ...string) *process {
	t.Helper()
	var command string
	variables := map[string]string{}
	assign := func(line string) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			variables[name] = strings.Trim(value, `"`)
			m = m.with(name + "=" + variables[name])
		}
	}
	for line := range strings.Lines(strings.ReplaceAll(m.read(t, "/etc/systemd/system/"+unit), "\\\n", " ")) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "ExecStart":
			command = value
		case "Environment":
			assign(value)
		case "EnvironmentFile":
			for line := range strings.Lines(m.read(t, strings.TrimPrefix(value, "-"))) {
				assign(line)
			}
		}
	}
	args := strings.Fields(os.Expand(command, func(name string) string { return variables[name] }))
	args[0] = strings.TrimPrefix(args[0], "/usr/bin/") // found through PATH
	return m.start(t, append(args, more...)...)
}

// admin runs kubectl with admin.conf. The arguments are split at spaces.
func (m machine) admin(t *testing.T, args string) string {
	t.Helper()
	return m.run(t, kubectl("admin", args)...)
}

func kubectl(user, args string) []string {
	return strings.Fields("kubectl --kubeconfig=/etc/kubernetes/" + user + ".conf " + args)
}

// prints returns the condition that a command succeeds with text in its output.
func (m machine) prints(text string, args ...string) func() bool {
	return func() bool {
		out, err := m.try(args...)
		return err == nil && strings.Contains(out, text)
	}
}
