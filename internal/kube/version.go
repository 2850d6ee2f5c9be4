// Package kube describes a node's Kubernetes in kubeadm's layout: certificates,
// kubeconfigs, static pods, kubelet settings and the cluster's API objects.
package kube

import (
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lazy"
	"github.com/imgforge/imgforge/internal/project"
)

// The minors for which imgforge knows kubeadm's choices.
const (
	oldestMinor = 32
	newestMinor = 37
)

// release is what kubeadm pairs with a minor. Every difference between
// Kubernetes versions is a field here, or a question in this file.
type release struct{ etcd, coreDNS, pause string }

var releases = map[int]release{
	32: {"3.5.16-0", "v1.11.3", "3.10"},
	33: {"3.5.21-0", "v1.12.0", "3.10"},
	34: {"3.6.5-0", "v1.12.1", "3.10.1"},
	35: {"3.6.6-0", "v1.13.1", "3.10.1"},
	36: {"3.6.8-0", "v1.14.2", "3.10.2"},
	37: {"3.7.0-0", "v1.14.7", "3.10.2"},
}

const (
	defaultRepository = "registry.k8s.io"
	flannelImage      = "ghcr.io/flannel-io/flannel:v0.28.9"
	flannelCNIImage   = "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3"
)

// Cluster answers questions about one project's Kubernetes. It is not safe for concurrent use.
type Cluster struct {
	project.Kubernetes
	project *project.Project
	minor   int
	// kubeconfigs remembers those that nodes share.
	kubeconfigs map[Access]string
	indexes     map[string]string // by the text of a manifest
}

// New returns the cluster of p.
func New(p *project.Project) *Cluster {
	return &Cluster{p.Kubernetes, p, min(max(p.Kubernetes.Version.Value.Minor, oldestMinor), newestMinor), map[Access]string{}, map[string]string{}}
}

func (c *Cluster) checkVersion() diag.List {
	switch v := c.Version; {
	case v.Value.Minor < oldestMinor:
		return diag.List{diag.Errorf(v.Pos, "kubernetes-version", "Kubernetes 1.%d is not supported", v.Value.Minor).WithHint("choose from 1.%d to 1.%d", oldestMinor, newestMinor)}
	case v.Value.Minor > newestMinor:
		return diag.List{diag.Warnf(v.Pos, "kubernetes-version", "Kubernetes 1.%d is newer than this imgforge knows; it gets the images and flags of 1.%d", v.Value.Minor, newestMinor).
			WithHint("upgrade imgforge, or compare with `kubeadm config images list` and set kubernetes.images")}
	}
	return nil
}

var etcd35Tag = lazy.MustCompile(`:v?3\.[45]\.`)

// etcdHasFeatureGates reports whether etcd is 3.6 or later, which renamed its experimental flags.
func (c *Cluster) etcdHasFeatureGates() bool { return !etcd35Tag.MatchString(c.etcdImage()) }

// socketInAnnotation reports whether `kubeadm upgrade` looks for the runtime's socket on the Node.
func (c *Cluster) socketInAnnotation() bool { return c.minor < 34 }

// hasKubeletField reports whether this version's kubelet knows the field.
func (c *Cluster) hasKubeletField(f kubeletField) bool { return f.since <= c.minor }

// knowsAllFields reports whether kubeletFields is complete for this version.
func (c *Cluster) knowsAllFields() bool { return c.Version.Value.Minor <= newestMinor }

func (c *Cluster) repository() string { return c.File.ImageRepository.Or(defaultRepository) }

func (c *Cluster) image(component string) string {
	return c.repository() + "/" + component + ":v" + c.Version.Value.String()
}

func (c *Cluster) etcdImage() string {
	return c.File.Images.Etcd.Or(c.repository() + "/etcd:" + releases[c.minor].etcd)
}

// PauseImage returns the image that holds each pod's namespaces.
func (c *Cluster) PauseImage() string {
	return c.File.Images.Pause.Or(c.repository() + "/pause:" + releases[c.minor].pause)
}

func (c *Cluster) coreDNSImage() string {
	name := "/coredns:"
	if c.repository() == defaultRepository { // kubeadm nests it only there
		name = "/coredns" + name
	}
	return c.File.Images.CoreDNS.Or(c.repository() + name + releases[c.minor].coreDNS)
}

// Images returns the images that a node of the role may have to run, by name.
func (c *Cluster) Images(role *project.Role) []project.Text {
	var images []project.Text
	for _, name := range c.BuiltInImages(role) {
		images = append(images, project.Text{Value: name, Pos: diag.Pos{File: project.ClusterFileName}})
	}
	for _, addon := range c.project.Addons {
		images = append(images, addon.Images...)
	}
	return SortImages(images)
}

// BuiltInImages returns those of them that are no addon's.
func (c *Cluster) BuiltInImages(role *project.Role) []string {
	images := append(c.objectImages(), c.PauseImage())
	if role.Master {
		images = append(images, c.etcdImage(), c.image(apiServer), c.image(controllerManager), c.image(scheduler))
	}
	return images
}

// objectImages returns the images of the built-in API objects.
func (c *Cluster) objectImages() []string {
	images := []string{c.coreDNSImage()}
	if c.KubeProxy != "none" {
		images = append(images, c.image("kube-proxy"))
	}
	if c.CNI == project.Flannel {
		images = append(images, c.File.Images.Flannel.Or(flannelImage), c.File.Images.FlannelCNI.Or(flannelCNIImage))
	}
	return images
}

// SortImages sorts images by name, and keeps the first mention of each.
func SortImages(images []project.Text) []project.Text {
	slices.SortStableFunc(images, func(a, b project.Text) int { return strings.Compare(a.Value, b.Value) })
	return slices.CompactFunc(images, func(a, b project.Text) bool { return a.Value == b.Value })
}

func (c *Cluster) port() string { return strconv.Itoa(c.Port) }
