package kubernetes

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render/check/model"
)

const (
	crioMain       = "/etc/crio/crio.conf"
	crioDropIns    = crioMain + ".d"
	containerdMain = "/etc/containerd/config.toml"
)

// crioFiles returns CRI-O's files in the order in which they apply. It reads a drop-in of any name.
func crioFiles(n *model.Node) []*model.File {
	_, files := filesUnder(n, crioDropIns)
	if main := n.File(crioMain); main != nil {
		return append([]*model.File{main}, files...)
	}
	return files
}

// containerdFiles returns the main file, and then those that it imports.
func containerdFiles(n *model.Node) []*model.File {
	main := n.File(containerdMain)
	if main == nil {
		return nil
	}
	files := []*model.File{main}
	imports, _ := lastKey(files, named("imports"))
	for _, pattern := range imports.items {
		if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(containerdMain), pattern)
		}
		for _, f := range n.Dir(path.Dir(pattern)) {
			if matches, _ := path.Match(path.Base(pattern), f.Name()); matches && f != main {
				files = append(files, f)
			}
		}
	}
	return files
}

func usesRuntime(n *model.Node, runtime layers.Runtime) bool {
	return n.IsKubernetes() && n.Project.Kubernetes.Runtime == runtime
}

type runtimeFindings diag.List

func checkRuntimeFiles(n *model.Node) {
	files := crioFiles(n)
	lenient := n.IsKubernetes() && n.Project.Kubernetes.Version.Value.Minor > newestMinor
	for i, f := range files {
		if f.BuiltIn {
			continue
		}
		findings := model.Memo(f, func(f *model.File) runtimeFindings {
			return runtimeFindings(judgeKeys(f, crioTable(), "CRI-O", lenient))
		})
		reportAll(n, diag.List(findings), f.Path)
		checkOverridden(n, f, files[i+1:])
		if usesRuntime(n, layers.Containerd) {
			n.Report(diag.Warnf(f.Pos, "no-effect", "%s is for CRI-O, and this cluster runs containerd", f.Path).
				WithHint("configure containerd in %s", containerdMain), f.Path)
		}
	}
	checkCRIOValues(n, files)
	checkCRIOPaths(n, files)
	checkContainerd(n)
}

// checkOverridden finds settings that imgforge's own drop-in takes back.
func checkOverridden(n *model.Node, f *model.File, later []*model.File) {
	for _, key := range readTOML(f).keys {
		if winner, ok := lastKey(later, named(key.path...)); ok &&
			winner.file.Generated && key.kind == "text" && key.Text != winner.Text {
			n.Report(diag.Warnf(key.Pos, "no-effect", "CRI-O never uses %s = %q, as %s comes later and sets %q",
				key.name(), key.Text, winner.file.Path, winner.Text).
				WithHint("use a drop-in whose name sorts after %s", winner.file.Name()), f.Path)
		}
	}
}

var crioChoices = []struct {
	table, key string
	values     []string
}{
	{"runtime", "cgroup_manager", []string{"cgroupfs", "systemd"}},
	{"runtime", "log_level", []string{"debug", "error", "fatal", "info", "panic", "trace", "warn", "warning"}},
	{"image", "image_volumes", []string{"bind", "ignore", "mkdir"}},
}

func checkCRIOValues(n *model.Node, files []*model.File) {
	for _, c := range crioChoices {
		if key, _ := lastKey(files, named("crio", c.table, c.key)); key.kind == "text" &&
			!slices.Contains(c.values, strings.ToLower(key.Text)) {
			n.Report(diag.Errorf(key.Pos, "runtime-config", "CRI-O does not start with %s = %q", c.key, key.Text).
				WithHint("%s", diag.Suggest(key.Text, c.values)), key.file.Path)
		}
	}
	if key, _ := lastKey(files, named("crio", "runtime", "default_runtime")); key.kind == "text" &&
		!slices.Contains([]string{"", "crun", "runc"}, key.Text) {
		defines := func(path []string) bool { return len(path) > 4 && path[2] == "runtimes" && path[3] == key.Text }
		if _, defined := lastKey(files, defines); !defined { // a package's drop-in may
			n.ReportMissing(n.Exists(crioDropIns+"/"+key.Text),
				diag.Errorf(key.Pos, "runtime-config", "CRI-O does not start: nothing defines its default_runtime %q", key.Text).
					WithHint("add [crio.runtime.runtimes.%s] with a runtime_path", key.Text), key.file.Path)
		}
	}
	if key, _ := lastKey(files, named("crio", "image", "pause_image")); key.Own {
		checkPauseImage(n, key)
	}
}

func checkContainerd(n *model.Node) {
	files := containerdFiles(n)
	for _, f := range files {
		if t := readTOML(f); t.fault != "" {
			reportAll(n, judgeKeys(f, nil, "containerd", true), f.Path)
		}
	}
	if !usesRuntime(n, layers.Containerd) {
		return
	}
	if key, _ := lastKey(files, named("disabled_plugins")); slices.Contains(key.items, "cri") ||
		slices.Contains(key.items, "io.containerd.grpc.v1.cri") {
		n.Report(diag.Errorf(key.Pos, "runtime-config", "with its cri plugin disabled, containerd cannot serve the kubelet").
			WithHint("remove it from disabled_plugins"), key.file.Path)
	}
	isPause := func(path []string) bool {
		return path[len(path)-1] == "sandbox_image" || named("pinned_images", "sandbox")(path[max(len(path)-2, 0):])
	}
	if key, _ := lastKey(files, isPause); key.Own {
		checkPauseImage(n, key)
	}
}

// driver is the cgroup driver of the runtime.
type driver struct {
	Value
	runtime, subject string
	assumed          bool // no file says so
}

func runtimeDriver(n *model.Node) (d driver, known bool) {
	crio := crioFiles(n)
	if usesRuntime(n, layers.CRIO) || !n.IsKubernetes() && len(crio) > 0 {
		return crioDriver(n, crio)
	}
	files := containerdFiles(n)
	if len(files) == 0 || !files[0].Known || readTOML(files[0]).fault != "" {
		return d, false
	}
	chosen, _ := lastKey(files, func(path []string) bool { return path[len(path)-1] == "default_runtime_name" })
	options := named("runtimes", cmp.Or(chosen.Text, "runc"), "options", "SystemdCgroup")
	key, set := lastKey(files, func(path []string) bool { return options(path[max(len(path)-4, 0):]) })
	if !set {
		return driver{Value{Text: "cgroupfs", Pos: files[0].Pos, Own: !files[0].BuiltIn},
			"containerd, without SystemdCgroup = true,", files[0].Path, true}, true
	}
	d = driver{key.Value, "containerd, with SystemdCgroup = " + key.Text + ",", key.file.Path, false}
	d.Text = map[string]string{"true": "systemd", "false": "cgroupfs"}[key.Text]
	return d, true
}

func crioDriver(n *model.Node, files []*model.File) (d driver, known bool) {
	d = driver{Value: Value{Text: "systemd"}, runtime: "CRI-O"}
	if key, set := lastKey(files, named("crio", "runtime", "cgroup_manager")); set {
		d.Value, d.subject = key.Value, key.file.Path
	}
	if u := n.Unit("crio.service"); u != nil && (!u.BuiltIn || n.File("/etc/sysconfig/crio") != nil) {
		env := n.Environment(u)
		if v, set := env.Lookup("CONTAINER_CGROUP_MANAGER"); set {
			d.Value, d.subject = Value{Text: v.Value, Pos: v.Pos, Own: true}, u.Name
		}
		for _, c := range u.Commands("ExecStart") {
			if f, set := unitProcess(n, u, valuesOf(n, env.Expand(c))).Get("cgroup-manager"); set {
				d.Value, d.subject = f.Value, u.Name
			}
		}
	}
	return d, !slices.ContainsFunc(files, func(f *model.File) bool { return !f.Known })
}

func checkCgroupDrivers(n *model.Node, k *NodeAgent) {
	const hint = "use systemd for both, as systemd owns the cgroups of Fedora CoreOS"
	own, set := k.Get("cgroup-driver")
	if set && strings.HasPrefix(own.Label, "-") && !own.Unknown && own.Text != "systemd" && own.Text != "cgroupfs" {
		n.Report(diag.Errorf(own.Pos, "cgroup-driver", "the kubelet has no cgroup driver %q", own.Text).WithHint(hint),
			kubeletUnit)
	}
	runtime, known := runtimeDriver(n)
	if !set || !known || own.Text+runtime.Text != "systemdcgroupfs" && own.Text+runtime.Text != "cgroupfssystemd" {
		return // without a setting, the kubelet asks the runtime
	}
	at, subject := runtime.Pos, runtime.subject
	if own.Own && (own.Text == "cgroupfs" || !runtime.Own) {
		at, subject = own.Pos, kubeletUnit
	}
	n.Report(Doubt(runtime.assumed,
		diag.Errorf(at, "cgroup-driver",
			"%s uses the cgroup driver %s and the kubelet %s: no pod starts, "+
				"unless the kubelet drops its setting and follows the runtime",
			runtime.runtime, runtime.Text, own.Text).WithHint(hint)), subject)
}
