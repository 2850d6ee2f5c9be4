package kubernetes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/yamlfile"
	"github.com/imgforge/imgforge/render/check/model"
	"github.com/imgforge/imgforge/render/kube"
)

const toAddons = "move it to addons/, whose objects are created through the API"

func checkStaticPods(n *model.Node, k *KubeletProcess) {
	dir := podDir(k)
	files, nested := manifests(n, dir)
	names := map[string]*Pod{}
	for _, f := range files {
		pod := podOf(n, f)
		if !f.Generated {
			n.ReportAll(validateManifest(ReadYAML(f), pod), f.Path)
		}
		if pod != nil {
			checkPod(n, pod, names)
		}
	}
	for _, f := range nested {
		if y := ReadYAML(f); len(y.Docs) > 0 && y.Value(y.Docs[0], "kind").Text != "" {
			n.Report(diag.Errorf(f.Pos, "static-pod", "nothing in %s runs: the kubelet reads no subfolder of %s", f.Path, dir).
				WithHint("put a Pod directly in %s, and any other object in addons/", dir), f.Path)
		}
	}
	if k != nil && dir != kube.ManifestDir && n.Resolve(dir) != kube.ManifestDir {
		checkUnreadManifests(n, k)
	}
}

func checkPod(n *model.Node, pod *Pod, names map[string]*Pod) {
	name := pod.Value(pod.root, "metadata", "name").Text
	key := cmp.Or(pod.Value(pod.root, "metadata", "namespace").Text, "default") + "/" + name
	if other := names[key]; other != nil && name != "" {
		own := pod
		if own.File.BuiltIn {
			own, other = other, own
		}
		n.Report(diag.Errorf(own.Value(own.root, "metadata", "name").Pos, "static-pod",
			"%s and %s both hold the Pod %s, and the kubelet runs only one", own.File.Path, other.File.Path, key).
			WithHint("rename one of the Pods, or remove one of the files"), own.File.Path)
	}
	names[key] = pod
	for _, p := range pod.Processes {
		checkProcess(n, p)
	}
	checkHostPaths(n, pod)
	if !pod.File.Generated {
		checkPodImages(n, pod)
	}
}

// checkUnreadManifests finds pods in the usual folder, when the kubelet looks elsewhere.
func checkUnreadManifests(n *model.Node, k *KubeletProcess) {
	setting, _ := k.Get("pod-manifest-path")
	files, _ := manifests(n, kube.ManifestDir)
	running := StaticPods(n, k)
	for _, f := range files {
		if pod := podOf(n, f); pod == nil || setting.Unknown || slices.Contains(running, pod) {
			continue
		}
		at, what := f.Pos, "the Pod in "+f.Path
		if f.BuiltIn {
			at, what = cmp.Or(setting.Pos, k.lastOwnPlace()), "the control plane"
		}
		n.Report(model.WarnIf(!n.IsKubernetes(), diag.Errorf(at, "static-pod",
			"%s never starts: the kubelet's staticPodPath is %q, not %s", what, setting.Text, kube.ManifestDir).
			WithHint("set staticPodPath to %s, and keep all static pods there", kube.ManifestDir)), f.Path)
	}
}

// lastOwnPlace returns where the user would add a missing setting: their configuration file, or else the kubelet's command
// line or unit.
func (k *KubeletProcess) lastOwnPlace() diag.Pos {
	if len(k.files) > 0 {
		return k.files[0].File.Pos
	}
	if s, ok := k.Unit.Last("Service", "ExecStart"); ok {
		return s.Pos()
	}
	return k.Unit.Pos
}

func validateManifest(y *YAML, pod *Pod) (findings diag.List) {
	f := y.File
	if y.Syntax != nil || len(y.Docs) == 0 || y.Value(y.Docs[0], "kind").Text == "" {
		return validateNoObject(y)
	}
	if pod == nil {
		kind := y.Value(y.Docs[0], "kind")
		hint := toAddons
		if kind.Text == "PodList" || kind.Text == "List" {
			hint = "give each Pod a file of its own; for any other object, " + toAddons
		} else if strings.EqualFold(kind.Text, "Pod") {
			hint = "write `kind: Pod`"
		}
		return diag.List{diag.Errorf(kind.Pos, "static-not-pod",
			"nothing in %s runs: it starts with a %s, and the kubelet takes only a Pod from this folder", f.Path, kind.Text).
			WithHint("%s", hint)}
	}
	for _, doc := range y.Docs[1:] {
		kind, hint := cmp.Or(y.Value(doc, "kind").Text, "document"), toAddons
		if kind == "Pod" {
			hint = "give each Pod a file of its own"
		}
		findings.Add(diag.Errorf(cmp.Or(y.Value(doc, "kind").Pos, y.At(doc)), "static-not-pod",
			"this %s is never created: the kubelet reads only the first document of %s", kind, f.Path).WithHint("%s", hint))
	}
	return slices.Concat(findings, pod.validateShape(), pod.validateReferences())
}

// validateNoObject reports a file among the static pods that holds no Kubernetes object.
func validateNoObject(y *YAML) diag.List {
	f := y.File
	if !f.Known || len(y.Docs) == 0 && y.Syntax == nil {
		return nil
	}
	meant := strings.Contains(f.Text, "apiVersion") || slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(f.Real))
	if y.Syntax != nil && meant {
		return diag.List{diag.Errorf(y.Syntax.Pos, "static-pod", "nothing in %s runs, as it is %s", f.Path, y.Syntax.Message).
			WithHint("%s", y.Syntax.Hint)}
	}
	return diag.List{model.WarnIf(!meant,
		diag.Errorf(f.At(1), "static-not-pod", "%s has no `kind: Pod`, so the kubelet only logs an error for it", f.Path).
			WithHint("keep nothing but Pods in this folder; other objects go in addons/"))}
}

// validateReferences finds references to API objects, which a static pod cannot have.
func (pod *Pod) validateReferences() (findings diag.List) {
	refer := func(n *yaml.Node, object string, keys ...string) {
		found := yamlfile.Lookup(n, keys...)
		if found == nil || yamlfile.IsNull(found) || found.Value == "" && len(found.Content) == 0 {
			return
		}
		name := found.Value
		for _, key := range []string{"name", "secretName", "claimName", "driver"} {
			name = cmp.Or(name, pod.Value(found, key).Text)
			if found.Kind == yaml.SequenceNode {
				name = cmp.Or(name, pod.Value(found.Content[0], key).Text)
			}
		}
		findings.Add(diag.Errorf(pod.At(found), "static-pod-reference",
			"the static Pod in %s refers to %s through `%s`: the kubelet refuses it or, before 1.34, cannot provide the object",
			pod.File.Path, strings.TrimSpace(fmt.Sprint("the ", object, " ", name)), keys[len(keys)-1]).
			WithHint("write the data to a file and mount it as a hostPath, or make the Pod a DaemonSet in addons/"))
	}
	refer(pod.spec, "ServiceAccount", "serviceAccountName")
	refer(pod.spec, "ServiceAccount", "serviceAccount")
	refer(pod.spec, "Secret", "imagePullSecrets")
	refer(pod.spec, "ResourceClaim", "resourceClaims")
	for _, c := range containers(pod.spec) {
		for _, variable := range Items(c, "env") {
			refer(variable, "ConfigMap", "valueFrom", "configMapKeyRef")
			refer(variable, "Secret", "valueFrom", "secretKeyRef")
		}
		for _, source := range Items(c, "envFrom") {
			refer(source, "ConfigMap", "configMapRef")
			refer(source, "Secret", "secretRef")
		}
	}
	for _, volume := range Items(pod.spec, "volumes") {
		for _, source := range append([]*yaml.Node{volume}, Items(volume, "projected", "sources")...) {
			for pair := range slices.Chunk(source.Content[:len(source.Content)&^1], 2) {
				if object := volumeObjects[pair[0].Value]; object != "" {
					refer(source, object, pair[0].Value)
				}
				refer(pair[1], "Secret", "secretRef")
			}
		}
	}
	return findings
}

// volumeObjects has the API object that each kind of volume needs.
var volumeObjects = map[string]string{
	"configMap": "ConfigMap", "secret": "Secret", "azureFile": "Secret", "csi": "CSIDriver", "glusterfs": "Endpoints",
	"persistentVolumeClaim": "PersistentVolumeClaim", "ephemeral": "PersistentVolumeClaim",
	"serviceAccountToken": "ServiceAccount", "clusterTrustBundle": "ClusterTrustBundle",
	"podCertificate": "PodCertificateRequest",
}

// checkHostPaths finds volumes whose type demands something that the node lacks.
func checkHostPaths(n *model.Node, pod *Pod) {
	for _, volume := range Items(pod.spec, "volumes") {
		source, kind := pod.Value(volume, "hostPath", "path"), pod.Value(volume, "hostPath", "type").Text
		if !path.IsAbs(source.Text) || kind != "File" && kind != "Directory" || MadeByKubernetes(source.Text) {
			continue
		}
		if pod.File.Generated {
			source.Pos = extraVolumePlace(n, pod, pod.Value(volume, "name").Text)
		}
		if f := n.File(source.Text); f != nil && (f.Kind == model.Directory) != (kind == "Directory") {
			n.Report(diag.Errorf(source.Pos, "pod-path",
				"the Pod in %s never starts: its hostPath %s is not a %s", pod.File.Path, source.Text, kind).
				WithHint("correct the volume's type"), source.Text, pod.File.Path)
		}
		// Packages and running services make folders of which the model does not know.
		n.ReportMissing(n.Exists(source.Text), model.WarnIf(kind == "Directory" && !distro.Under(source.Text, "/etc"),
			diag.Errorf(source.Pos, "pod-path",
				"the Pod in %s never starts: its hostPath %s must exist, and nothing writes it", pod.File.Path, source.Text).
				WithHint("add it under `storage`, or use the type %sOrCreate", kind)), source.Text, pod.File.Path)
	}
}

func extraVolumePlace(n *model.Node, pod *Pod, name string) diag.Pos {
	for _, v := range componentSettings(n.Project.Kubernetes.File, pod.Processes[0].Program).ExtraVolumes {
		if v.Value.Name.Value == name {
			return v.Value.HostPath.Pos
		}
	}
	return diag.Pos{}
}

// MadeByKubernetes reports whether the kubelet or a runtime makes a path as it runs.
func MadeByKubernetes(name string) bool {
	return distro.Under(name, "/var/lib/kubelet/pki", "/var/lib/kubelet/pods",
		"/var/lib/kubelet/plugins", "/var/lib/kubelet/plugins_registry",
		"/var/lib/kubelet/device-plugins", "/var/lib/kubelet/pod-resources", "/var/log/pods",
		"/var/log/containers", "/var/lib/containers", "/var/lib/containerd",
		"/etc/kubernetes/kubelet.conf")
}
