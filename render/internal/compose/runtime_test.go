package compose_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/imgforge/imgforge/render/nodetest"
)

const (
	crioFile       = "/etc/crio/crio.conf.d/50-imgforge.conf"
	containerdFile = "/etc/containerd/config.toml"
	registriesFile = "/etc/containers/registries.conf.d/50-imgforge.conf"
	proxyFile      = "/etc/imgforge/proxy.env"
	pause          = "registry.example.com:5000/a/pause:3.10"
)

// parseTOML fails on a key that T lacks.
func parseTOML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// CRI-O ignores a key that is unknown or in the wrong table. These are from its pkg/config/config.go.
type crioConfig struct {
	Crio struct {
		Image struct {
			Pause  string   `toml:"pause_image"`
			Pinned []string `toml:"pinned_images"`
		}
		Network struct {
			PluginDirs []string `toml:"plugin_dirs"`
		}
		Runtime struct {
			CgroupManager string `toml:"cgroup_manager"`
		}
	}
}

func TestCRIO(t *testing.T) {
	n := render(t, `kubernetes: {images: {pause: "`+pause+`"}}`)["master"]
	c := parseTOML[crioConfig](t, n.Text(t, crioFile)).Crio
	if c.Image.Pause != pause || !slices.Contains(c.Image.Pinned, pause) || c.Runtime.CgroupManager != "systemd" ||
		!slices.Equal(c.Network.PluginDirs, []string{"/opt/cni/bin", "/usr/libexec/cni"}) {
		t.Errorf("%+v", c)
	}
	wantUnits(t, n, "enabled", "crio.service")
	wantUnits(t, n, "", "containerd.service")
	wantAbsent(t, n, "/etc/containerd")
	if got := n.Text(t, "/etc/crictl.yaml"); !strings.HasSuffix(got, "/run/crio/crio.sock\n") {
		t.Errorf("crictl.yaml: %s", got)
	}
}

func wantContainerdSettings(t *testing.T, text string) {
	t.Helper()
	config := parseTOML[map[string]any](t, text)
	for path, want := range map[string]any{
		"sandbox_image": pause, "enable_selinux": true, "cni.bin_dir": "/opt/cni/bin", "cni.conf_dir": "/etc/cni/net.d",
		"registry.config_path": "/etc/containerd/certs.d", "containerd.runtimes.runc.runtime_type": "io.containerd.runc.v2",
		"containerd.runtimes.runc.options.SystemdCgroup": true,
	} {
		var got any = config
		for _, key := range append([]string{"plugins", "io.containerd.grpc.v1.cri"}, strings.Split(path, ".")...) {
			table, _ := got.(map[string]any)
			got = table[key]
		}
		if got != want {
			t.Errorf("%s is %v, want %v", path, got, want)
		}
	}
}

const containerdCluster = `kubernetes: {runtime: containerd, images: {pause: "` + pause + `"}}`

func TestContainerd(t *testing.T) {
	n := render(t, containerdCluster)["master"]
	wantContainerdSettings(t, n.Text(t, containerdFile))
	wantUnits(t, n, "enabled", "containerd.service", "imgforge-cni-plugins.service")
	wantAbsent(t, n, "/etc/crio", "/etc/systemd/system/crio.service")
	wantLines(t, n.Text(t, "/etc/systemd/system/kubelet.service"), "Wants=network-online.target containerd.service")
}

func TestMirrors(t *testing.T) {
	type mirror struct {
		Location string
		Insecure bool
	}
	type registry struct {
		Location string
		Mirror   []mirror
	}
	nodes := everyKind(t, "containerd")
	want := []registry{{"registry.example.com", []mirror{{"mirror.example.com/cache", false}, {"192.0.2.5:5000", true}}}}
	for _, name := range []string{"w1", "b1"} {
		if got := parseTOML[struct{ Registry []registry }](t,
			nodes[name].Text(t, registriesFile)).Registry; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v", name, got)
		}
	}
	text := nodes["w1"].Text(t, "/etc/containerd/certs.d/registry.example.com/hosts.toml")
	hosts := parseTOML[struct{ Host map[string]map[string]any }](t, text).Host
	const first, second = "https://mirror.example.com/v2/cache", "http://192.0.2.5:5000/v2"
	if len(hosts) != 2 || hosts[first]["override_path"] != true || hosts[second]["override_path"] != true ||
		strings.Index(text, first) > strings.Index(text, second) {
		t.Errorf("hosts.toml:\n%s", text)
	}
}

func TestProxy(t *testing.T) {
	n := everyKind(t, "crio")["w1"]
	const url = "http://proxy.example.com:3128"
	const direct = "localhost,127.0.0.1,::1,.svc,.cluster.local,192.0.2.10,10.244.0.0/16,10.96.0.0/12,192.0.2.0/24,.example.com"
	for name, value := range map[string]string{"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": direct} {
		wantLines(t, n.Text(t, proxyFile), name+`="`+value+`"`, strings.ToLower(name)+`="`+value+`"`)
	}
	if mode := n.Files[proxyFile].Mode; mode != 0o600 {
		t.Errorf("the mode is %o", mode)
	}
	for _, unit := range []string{"crio", "containerd", "kubelet", "rpm-ostreed"} {
		wantLines(t, n.Text(t, "/etc/systemd/system/"+unit+".service.d/20-imgforge-proxy.conf"), "EnvironmentFile="+proxyFile)
	}
	if own := n.Config.Ignition.Proxy; own.HTTPProxy == nil || *own.HTTPProxy != url ||
		own.HTTPSProxy != nil || len(own.NoProxy) != strings.Count(direct, ",")+1 {
		t.Errorf("Ignition's proxy: %+v", own)
	}
}

func TestIgnitionFetchesHTTPSThroughTheProxy(t *testing.T) {
	const url = "http://proxy.example.com:3128"
	for _, fetching := range []string{
		`storage: {files: [{path: /etc/a, contents: {source: "https://example.com/a"}}]}`,
		`storage: {files: [{path: /etc/a, append: [{source: "https://example.com/a"}]}]}`,
		`ignition: {config: {merge: [{source: "https://example.com/a.ign"}]}}`,
	} {
		n := nodetest.Render(t, nodetest.Project(t, map[string]string{
			"cluster.yaml": "version: 1\nbutane: [a.bu]\nproxy: {http: \"" + url + "\"}\n",
			"a.bu":         "variant: fcos\nversion: 1.5.0\n" + fetching + "\n",
		}))["master"]
		if got := n.Config.Ignition.Proxy.HTTPSProxy; got == nil || *got != url {
			t.Errorf("no proxy for https with %s", fetching)
		}
	}
}

func TestProxyURLStaysText(t *testing.T) {
	nodes := render(t, "proxy: {https: 'http://me:a$HOME%25@proxy.example.com/\"`\\'}\n"+
		`nodes: [{name: b1, role: bastion}, {name: b2, role: bastion, proxy: {https: ""}}]`)
	wantLines(t, nodes["b1"].Text(t, proxyFile), "HTTPS_PROXY=\"http://me:a\\$HOME%25@proxy.example.com/\\\"\\`\\\\\"")
	wantAbsent(t, nodes["b2"], proxyFile, "/etc/systemd/system/")
}
