package profiles

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// SettledFileName remembers what the cluster was rendered with. It lies with the
// authorities' certificates, so git has it, and giving up the cluster removes it.
const SettledFileName = "pki/defaults.yaml"

const settledVersion = 2

// Settled has the settings whose defaults must not move under a cluster. Each
// counts where cluster.yaml lacks its key.
type Settled struct {
	Version            Text              `yaml:"version"`
	Runtime            Text              `yaml:"runtime"`
	CNI                Text              `yaml:"cni"`
	PodCIDR            []Text            `yaml:"podCIDR"`
	ServiceCIDR        []Text            `yaml:"serviceCIDR"`
	Domain             Text              `yaml:"domain"`
	KubeProxy          Text              `yaml:"kubeProxy"`
	SchedulableMasters yamlfile.At[bool] `yaml:"schedulableMasters"`
	VirtualRouterID    yamlfile.At[int]  `yaml:"virtualRouterID"`
	PodSecurity        Text              `yaml:"podSecurity"`
	Hardened           yamlfile.At[bool] `yaml:"hardened"`
	// Etcd is the tag of etcd's image, or the whole reference if the user chose it.
	Etcd Text `yaml:"etcd"`
	// etcdByMinor stands in for Etcd where that was never recorded.
	etcdByMinor map[int]string
}

type settledFile struct {
	Version    yamlfile.At[int] `yaml:"version"`
	Kubernetes Settled          `yaml:"kubernetes"`
}

func (l *loader) readSettled() {
	if l.files.Exists(SettledFileName) {
		var file settledFile
		before := len(l.problems)
		decodeVersion(l, l.files, SettledFileName, &file, &file.Version, settledVersion)
		l.settled, l.recorded = file.Kubernetes, len(l.problems) == before
		if file.Version.Value == 1 {
			l.settled = l.settled.WithFirstSoftware(diag.Pos{File: SettledFileName}).
				WithFirstSecurity(diag.Pos{File: SettledFileName})
		}
	}
}

// askForUnrecorded refuses a SettledFileName that has lost a value whose default differs between releases, as in a bad merge.
// The newest default would otherwise reach a running cluster.
func (l *loader) askForUnrecorded(f KubernetesFile) {
	ask := func(key string, isKnown bool) {
		if l.recorded && !isKnown {
			hint := fmt.Sprintf("restore the file from git, or set kubernetes.%s in %s to what the cluster has",
				key, ClusterFileName)
			l.errorf(diag.Pos{File: SettledFileName}, "unsettled-default", hint,
				"this file has lost kubernetes.%s, with which the cluster was rendered", key)
		}
	}
	ask("version", f.Version.IsSet() || l.settled.Version.IsSet())
	ask("podSecurity", f.PodSecurity.IsSet() || l.settled.PodSecurity.IsSet())
	ask("hardened", f.Hardened.IsSet() || l.settled.Hardened.IsSet())
}

// keepEtcd keeps the cluster's etcd image for as long as its version of Kubernetes stays.
// Nodes hold only the images of their OS, and a new version brings a new OS anyway.
func (l *loader) keepEtcd(k *Kubernetes) {
	version, settled := k.Version.Value, l.settled.Etcd
	k.EtcdTag = version.Release().Etcd
	if l.settled.Version.Value != version.String() {
		settled = Text{}
	}
	kept := cmp.Or(settled.Value, l.settled.etcdByMinor[version.KnownMinor()])
	if k.File.Images.Etcd.IsSet() || kept == "" || kept == k.EtcdTag {
		return
	}
	l.kept = append(l.kept,
		fmt.Sprintf("kept etcd %s until kubernetes.version changes; "+
			"a new cluster would get %s (set kubernetes.images.etcd in %s to choose)",
			kept, k.EtcdTag, ClusterFileName))
	if strings.Contains(kept, "/") {
		k.File.Images.Etcd = settled
	} else {
		l.matches(settled, identifier, "image tag")
		k.EtcdTag = kept
	}
}

// keep treats a settled value as if cluster.yaml had it, if that lacks the key and
// a new cluster would get another. It reports whether it did.
func keep[T comparable](written *yamlfile.At[T], settled yamlfile.At[T], fresh T) bool {
	if written.IsSet() || !settled.IsSet() || settled.Value == fresh {
		return false
	}
	*written = settled
	return true
}

// keepAndTell is keep, with a notice for the user.
func keepAndTell[T comparable](l *loader, key string, written *yamlfile.At[T], settled yamlfile.At[T], fresh T) {
	if keep(written, settled, fresh) {
		l.noteKept(key, settled.Value, fresh)
	}
}

func (l *loader) noteKept(key string, settled, fresh any) {
	l.kept = append(l.kept,
		fmt.Sprintf("kept `%s: %v`, with which this cluster was rendered; "+
			"a new one would get %v (set kubernetes.%[1]s in %[4]s to choose)",
			key, settled, fresh, ClusterFileName))
}

// SettledAtStart returns what SettledFileName holds from when the authorities are made until the first render:
// the defaults that depend on the release of imgforge, and none of those that depend on the nodes.
func (p *Project) SettledAtStart() []byte {
	k := p.Kubernetes
	text := fmt.Appendf(nil,
		"# What this cluster was rendered with. Each value counts where %s lacks its key.\n", ClusterFileName)
	text = fmt.Appendf(text, "# imgforge writes this file: commit it, and make changes in %s.\n", ClusterFileName)
	return fmt.Appendf(text, "version: %d\nkubernetes:\n  version: %q\n  etcd: %q\n  podSecurity: %q\n  hardened: %t\n",
		settledVersion, k.Version.Value.String(), k.File.Images.Etcd.Or(k.EtcdTag), k.PodSecurity, k.Hardened)
}

// SettledText returns what SettledFileName holds once the project has been rendered.
// It has the written values too, so that removing a key changes nothing.
func (p *Project) SettledText() []byte {
	k, text := p.Kubernetes, p.SettledAtStart()
	for _, setting := range [][2]string{
		{"runtime", string(k.Runtime)}, {"cni", k.CNI},
		{"podCIDR", Join(k.PodCIDRs)}, {"serviceCIDR", Join(k.ServiceCIDRs)}, {"domain", k.Domain}, {"kubeProxy", k.KubeProxy},
	} {
		text = fmt.Appendf(text, "  %s: %q\n", setting[0], setting[1])
	}
	text = fmt.Appendf(text, "  schedulableMasters: %t\n", k.SchedulableMasters)
	if k.VIP {
		text = fmt.Appendf(text, "  virtualRouterID: %d\n", k.RouterID)
	}
	return text
}
