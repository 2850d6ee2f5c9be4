package apply

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
)

// Running is what was read of a node's software. A field is empty if the node has no such thing.
type Running struct {
	Kubelet, OSRelease, CommandLine string
	Payload                         layers.Payload
	// Images has the image of each of the control plane's static pods, by the pod's name.
	Images map[string]string
	// Programs is what the node's record has of its extension or downloads.
	Programs nodestate.State
}

// Running returns what the node ran when the plan was made.
func (p *Plan) Running() Running {
	return Running{
		Kubelet: strings.TrimPrefix(p.node.one("kubelet"), "Kubernetes v"), OSRelease: p.node.one("os"),
		CommandLine: p.node.one("cmdline"), Payload: p.payload(), Programs: Programs(p.node.recorded),
		Images: controlPlaneImages(func(file string) string { return p.node.files[file].text }),
	}
}

// WantedImages is Running.Images as the project has them.
func (p *Plan) WantedImages() map[string]string {
	return controlPlaneImages(func(file string) string { return p.target.Wanted[file].Text })
}

var imageLine = regexp.MustCompile(`(?m)^[ -]*image: "?([^\s"]+)`)

func controlPlaneImages(read func(file string) string) map[string]string {
	images := map[string]string{}
	for _, pod := range controlPlane {
		if match := imageLine.FindStringSubmatch(read(ControlPlaneManifest(pod))); match != nil {
			images[pod] = match[1]
		}
	}
	return images
}

// ImageVersion returns the version in an image's tag without its v, such as 1.34.3, or "" if it has none.
func ImageVersion(image string) string { return strings.TrimPrefix(kube.VersionOfImage(image), "v") }

var versionLine = regexp.MustCompile(`(?m)^\s*kubernetesVersion: "?v([^\s"]+)`)

// ConfiguredVersion returns the version of Kubernetes in kubeadm's ClusterConfiguration, which text holds.
func ConfiguredVersion(text string) string {
	if match := versionLine.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// HasOldObjects reports whether a master's built-in API objects are of another Kubernetes than the project's.
func (p *Plan) HasOldObjects() bool {
	has := ConfiguredVersion(p.node.files[kube.BuiltInObjects].text)
	wants := ConfiguredVersion(p.target.Wanted[kube.BuiltInObjects].Text)
	return has != "" && wants != "" && has != wants
}

// Outdated says how the node's programs differ from the project's, or returns "" if they do not.
// It asks the node and not the record, as the programs may have changed since the record was written.
func (p *Plan) Outdated() string {
	has, want := p.Running(), p.target.Software
	version, release := want[render.KubernetesVersion], want[render.OSRelease]
	server := ImageVersion(has.Images["kube-apiserver"])
	etcd, wantedEtcd := ImageVersion(has.Images["etcd"]), ImageVersion(p.WantedImages()["etcd"])
	switch missing := p.missingPackages(); {
	case version != "" && has.Kubelet == "":
		return "it has no kubelet, and the project has Kubernetes " + version
	case version != "" && has.Kubelet != version:
		return fmt.Sprintf("it runs Kubernetes %s, and the project has %s", has.Kubelet, version)
	case server != "" && server != ImageVersion(p.WantedImages()["kube-apiserver"]) && p.target.Master:
		return fmt.Sprintf("its control plane is of Kubernetes %s, and the project has %s", server, version)
	case etcd != "" && wantedEtcd != "" && semver.MajorMinor("v"+etcd) != semver.MajorMinor("v"+wantedEtcd):
		return fmt.Sprintf("it runs etcd %s, and the project has %s", etcd, wantedEtcd)
	case release != "" && has.OSRelease != "" && has.OSRelease != release && p.target.Payload == layers.PayloadImage:
		return fmt.Sprintf("it runs the OS release %s, and the lock has %s", has.OSRelease, release)
	case missing != nil:
		return "it lacks packages of the lock: " + strings.Join(missing, ", ")
	}
	return ""
}

// noteSoftware names the differences that hold nothing back.
func (p *Plan) noteSoftware() {
	has, want := p.Running(), p.target.Software
	release := want[render.OSRelease]
	// A node without an image of its own may boot any stock release.
	if release != "" && has.OSRelease != "" && has.OSRelease != release && p.target.Payload != layers.PayloadImage {
		const note = "the node runs the OS release %s, and the lock has %s; only `upgrade` changes that"
		p.Notes = append(p.Notes, fmt.Sprintf(note, has.OSRelease, release))
	}
	for _, argument := range want.MissingArguments(has.CommandLine) {
		p.Notes = append(p.Notes, "the node was not booted with its image's kernel argument "+argument+", which `upgrade` sets")
	}
}

func (p *Plan) missingPackages() (missing []string) {
	installed := p.node.facts["package"]
	// RPM does not know an extension's packages
	if installed == nil || p.target.Payload != layers.PayloadImage || p.bootedLive() {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(p.target.Software)) {
		if name, ok := strings.CutPrefix(key, render.PackagePrefix); ok {
			version := p.target.Software[key]
			if build := name + " " + version[strings.Index(version, ":")+1:]; !slices.Contains(installed, build) {
				missing = append(missing, build)
			}
		}
	}
	return missing
}
