package kubernetes

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/check/model"
	"github.com/imgforge/imgforge/render/kube"
)

const (
	kubeletAPIVersion = "kubelet.config.k8s.io/v1beta1"
	kubeletKind       = "KubeletConfiguration"
)

// NodeAgent is the kubelet, with its configuration's fields among its Settings.
type NodeAgent struct {
	*Process
	files   []*YAML       // the user's: the main file and the drop-ins
	ignored []*model.File // in the folder of drop-ins, with the wrong ending
	partial bool          // something that only the booted node has may set more
}

// fieldFlags are the fields that rules ask for, by the flags that override them, or by a name like a flag's.
var fieldFlags = []struct {
	flag string
	keys []string
}{
	{"cgroup-driver", []string{"cgroupDriver"}},
	{"client-ca-file", []string{"authentication", "x509", "clientCAFile"}},
	{"fail-swap-on", []string{"failSwapOn"}},
	{"image-gc-high-threshold", []string{"imageGCHighThresholdPercent"}},
	{"image-gc-low-threshold", []string{"imageGCLowThresholdPercent"}},
	{"pod-cidr", []string{"podCIDR"}},
	{"pod-manifest-path", []string{"staticPodPath"}},
	{"protect-kernel-defaults", []string{"protectKernelDefaults"}},
	{"rotate-server-certificates", []string{"serverTLSBootstrap"}},
	{"shutdown-grace-period", []string{"shutdownGracePeriod"}},
	{"shutdown-grace-period-by-pod-priority", []string{"shutdownGracePeriodByPodPriority"}},
	{"shutdown-grace-period-critical-pods", []string{"shutdownGracePeriodCriticalPods"}},
	{"tls-cert-file", []string{"tlsCertFile"}},
	{"tls-private-key-file", []string{"tlsPrivateKeyFile"}},
}

// KubeletOf returns the node's kubelet, or nil if the config has none.
func KubeletOf(n *model.Node) *NodeAgent {
	u := n.Unit(kubeletUnit)
	if u == nil || u.Masked {
		return nil
	}
	env := n.Environment(u)
	k := &NodeAgent{partial: !u.IsWhole()}
	words := []model.Word{{Text: Kubelet}}
	if commands := u.Commands("ExecStart"); len(commands) > 0 {
		words = env.Expand(commands[len(commands)-1])
	} else {
		for _, v := range env.Variables { // as kubeadm's unit would pass them
			if winner, _ := env.Lookup(v.Name); winner == v && isArgumentVariable(v.Name) {
				words = append(words, v.Words()...)
			}
		}
	}
	k.Process = unitProcess(n, u, valuesOf(n, words))
	k.partial = k.partial || k.Program != Kubelet || slices.ContainsFunc(k.Args, func(v Value) bool { return v.Unknown && v.Own })
	if k.Program == Kubelet {
		k.readConfig(n)
	}
	return k
}

func (k *NodeAgent) readConfig(n *model.Node) {
	if main, ok := k.Get("config"); ok {
		name, _ := k.Locate(main.Text)
		k.read(n.File(name), path.Dir(main.Text))
	}
	dir, ok := k.Get("config-dir")
	name, _ := k.Locate(dir.Text)
	if !ok || !path.IsAbs(name) {
		return
	}
	paths, files := filesUnder(n, name)
	for i, f := range files {
		switch {
		case path.Ext(paths[i]) != ".conf":
			k.ignored = append(k.ignored, f)
		case f.Generated && f.Path != kube.KubeletDefaults: // from `kubelet:`, whose own places serve the user better
			for _, level := range n.Spec.Kubelet {
				k.set(level.Value, "", func(v *yaml.Node) Value {
					return Value{Text: v.Value, Pos: yamlfile.PosOf(level.Pos.File, v), Own: true}
				})
			}
		default:
			k.read(f, "")
		}
	}
}

func (k *NodeAgent) read(f *model.File, base string) {
	if f == nil || !f.Known {
		k.partial = true
		return
	}
	y := ReadYAML(f)
	if !f.Generated {
		k.files = append(k.files, y)
	}
	if len(y.Docs) > 0 {
		k.set(y.Docs[0], base, func(v *yaml.Node) Value { return Value{Text: v.Value, Pos: y.At(v), Own: !f.BuiltIn} })
	}
}

// set applies one configuration. The kubelet resolves its main file's relative paths against base.
func (k *NodeAgent) set(config *yaml.Node, base string, value func(*yaml.Node) Value) {
	for _, field := range fieldFlags {
		if found := yamlfile.Lookup(config, field.keys...); found != nil {
			f := Flag{Name: field.flag, Label: field.keys[len(field.keys)-1], Value: value(found)}
			if yamlfile.IsNull(found) {
				f.Text = ""
			} else if len(found.Content) > 0 { // of a list, rules ask only whether it has items
				f.Text = "[…]"
			}
			if f.Text != "" && !path.IsAbs(f.Text) && (strings.HasSuffix(f.Name, "-file") || strings.HasSuffix(f.Name, "-path")) {
				f.Text = path.Join("/", base, f.Text)
			}
			k.Settings = append(k.Settings, f)
		}
	}
}

type kubeletFindings diag.List

func checkKubeletConfig(n *model.Node, k *NodeAgent) {
	for _, y := range k.files {
		findings := model.Memo(y.File, func(*model.File) kubeletFindings { return kubeletFindings(k.judgeFile(y)) })
		reportAll(n, diag.List(findings), y.File.Path)
	}
	for _, f := range k.ignored {
		if strings.Contains(f.Text, kubeletKind) {
			n.Report(diag.Errorf(f.Pos, "kubelet-config", "the kubelet ignores %s: it reads only the drop-ins that end in .conf",
				f.Path).WithHint("rename the file"), f.Path)
		}
	}
	if !n.IsKubernetes() {
		return
	}
	for _, level := range n.Spec.Kubelet { // the project has checked the top-level keys
		reportAll(n, kube.CheckKubeletValues(level.Pos.File, level.Value), kubeletUnit)
		reportAll(n, k.judgeGateField(level.Pos.File, level.Value), kubeletUnit)
	}
}

func (k *NodeAgent) judgeFile(y *YAML) (findings diag.List) {
	name := y.File.Path
	const header = "start it with `apiVersion: " + kubeletAPIVersion + "` and `kind: " + kubeletKind + "`"
	switch {
	case y.Syntax != nil:
		return diag.List{diag.Errorf(y.Syntax.Pos, "kubelet-config",
			"the kubelet exits at once, as %s is %s", name, y.Syntax.Message).WithHint("%s", y.Syntax.Hint)}
	case len(y.Docs) == 0:
		return diag.List{diag.Errorf(y.File.Pos, "kubelet-config", "the kubelet exits at once, as %s is empty", name).
			WithHint("%s", header)}
	case y.Value(y.Docs[0], "apiVersion").Text != kubeletAPIVersion || y.Value(y.Docs[0], "kind").Text != kubeletKind:
		return diag.List{diag.Errorf(y.At(y.Docs[0]), "kubelet-config", "the kubelet exits at once, as %s is not a %s of %s",
			name, kubeletKind, kubeletAPIVersion).WithHint("%s", header)}
	case len(y.Docs) > 1:
		findings.Add(diag.Errorf(y.At(y.Docs[1]), "kubelet-config", "the kubelet ignores all but the first document of %s", name).
			WithHint("merge the documents into one"))
	}
	if k.release.isOlder() {
		return findings
	}
	version := k.release.Version
	if version.Minor == 0 {
		version = profiles.Version{Minor: newestMinor + 1} // which makes an unknown field a warning
	}
	for _, f := range slices.Concat(kube.CheckKubeletFile(name, y.Docs[0], version),
		kube.CheckKubeletValues(name, y.Docs[0]), k.judgeGateField(name, y.Docs[0])) {
		f.Message = "in " + name + ", " + f.Message
		if f.Cause == yamlfile.ErrUnknownKey {
			f.Message += ", so it will not take effect"
		}
		findings.Add(y.place(f))
	}
	return findings
}

func (k *NodeAgent) judgeGateField(file string, config *yaml.Node) (findings diag.List) {
	if gates := yamlfile.Lookup(config, "featureGates"); gates != nil && gates.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(gates.Content, 2) {
			if pair[1].ShortTag() == "!!bool" {
				findings.Add(k.judgeGate(pair[0].Value, pair[1].Value, yamlfile.PosOf(file, pair[0]))...)
			}
		}
	}
	return findings
}
