package profiles

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

// SettledFileName is the file that remembers what the cluster was rendered with. It is in pki/ beside the authorities'
// certificates, so that it is committed to git, and is removed along with them when a user starts a new cluster.
const SettledFileName = "pki/defaults.yaml"

const settledVersion = 2

// Settled has the settings whose defaults must not change under a running cluster. Each is used if cluster.yaml lacks its key.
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
	// etcdByMinor has etcd's tag for each minor of Kubernetes. It is used for clusters that never recorded Etcd.
	etcdByMinor map[int]string
}

type settledFile struct {
	Version    yamlfile.At[int] `yaml:"version"`
	Kubernetes Settled          `yaml:"kubernetes"`
}

// readSettled returns the values in SettledFileName, or assumed if there is no such file.
// It reports whether the values come from a file without problems.
func (l *loader) readSettled(assumed Settled) (settled Settled, recorded bool) {
	if !l.files.Exists(SettledFileName) {
		return assumed, false
	}
	var file settledFile
	before := len(l.problems)
	decodeFile(l, l.files, SettledFileName, &file, &file.Version, settledVersion)
	settled = file.Kubernetes
	if file.Version.Value == 1 {
		at := diag.Pos{File: SettledFileName}
		settled = settled.WithFirstSoftware(at).WithFirstSecurity(at)
	}
	return settled, len(l.problems) == before
}

// checkSettledComplete refuses a SettledFileName that has lost a value, as in a bad git merge, if that value's default differs
// between releases of imgforge. The newest default would otherwise reach a running cluster.
func (l *loader) checkSettledComplete(f KubernetesFile) {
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

// keepEtcd keeps the cluster's etcd image until its version of Kubernetes changes. Nodes hold only the images that were baked
// into their OS, and a new version of Kubernetes needs a new OS image anyway.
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
	l.kept = append(l.kept, fmt.Sprintf("kept etcd %s until kubernetes.version changes; "+
		"a new cluster would get %s (set kubernetes.images.etcd in %s to choose)", kept, k.EtcdTag, ClusterFileName))
	if strings.Contains(kept, "/") {
		k.File.Images.Etcd = settled
	} else {
		l.matches(settled, identifier, "image tag")
		k.EtcdTag = kept
	}
}

// keep sets written to the settled value if cluster.yaml lacks the key and the settled value differs from fresh, which is the
// default for a new cluster. It reports whether it changed written.
func keep[T comparable](written *yamlfile.At[T], settled yamlfile.At[T], fresh T) bool {
	if written.IsSet() || !settled.IsSet() || settled.Value == fresh {
		return false
	}
	*written = settled
	return true
}

// keepWithNotice is keep, with a notice for the user.
func keepWithNotice[T comparable](l *loader, key string, written *yamlfile.At[T], settled yamlfile.At[T], fresh T) {
	if keep(written, settled, fresh) {
		l.noteKept(key, settled.Value, fresh)
	}
}

func (l *loader) noteKept(key string, settled, fresh any) {
	l.kept = append(l.kept, fmt.Sprintf("kept `%s: %v`, with which this cluster was rendered; "+
		"a new one would get %v (set kubernetes.%[1]s in %[4]s to choose)", key, settled, fresh, ClusterFileName))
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
