package diff

import (
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/kube"
)

// immutable lists the settings that a running node cannot change, as patterns over the files that hold them.
// The text that a pattern first matches in the old file must still be in the new one.
var immutable = []struct {
	path, part *regexp.Regexp
	Effect
}{
	{exactly(EtcdManifest), regexp.MustCompile(`--data-dir=\S+`), reinstall("etcd would start without its data")},
	{exactly(kube.MembershipSettings), regexp.MustCompile(`(?m)^DATA_DIR=.*\nWAL_DIR=.*`),
		reinstall("etcd would start without its data")},
	{exactly(EtcdManifest), peerURL, reinstall("etcd knows its members by their addresses")},
	{exactly(kube.ManifestDir + "/kube-apiserver.yaml"),
		regexp.MustCompile(`--service-cluster-ip-range=[^\s,]+`), newCluster("the service network")},
	{exactly(kube.ManifestDir + "/kube-controller-manager.yaml"),
		regexp.MustCompile(`--cluster-cidr=\S+`), newCluster("the pod network")},
	{exactly("/var/lib/kubelet/config.yaml"), regexp.MustCompile(`clusterDNS:\s+- \S+`), newCluster("the service network")},
	{exactly("/var/lib/kubelet/config.yaml"), regexp.MustCompile(`clusterDomain: \S+`), newCluster("the cluster's domain")},
	{exactly("/var/lib/kubelet/config.yaml"), regexp.MustCompile(`containerRuntimeEndpoint: \S+`),
		reinstall("the container runtime changes")},
	{exactly("/etc/cni/net.d/10-imgforge-bridge.conflist"), regexp.MustCompile(`"ranges": .*`),
		reinstall("pods have addresses of the old network")},
	{regexp.MustCompile(`^/etc/kubernetes/pki/(ca|etcd/ca|front-proxy-ca|sa)\.key$`),
		regexp.MustCompile(`(?s).+`), reinstall("only `imgforge certs rotate` can change this key")},
	{exactly("/etc/kubernetes/apiserver/encryption.yaml"), regexp.MustCompile(`secret: \S+`),
		reinstall("etcd's Secrets need the key that they were written with")},
	{exactly("/etc/hostname"), regexp.MustCompile(`\S+`), reinstall("the node's name changes")},
	{exactly(kubeletFlags), regexp.MustCompile(`--node-ip=[^\s"]+`), Effect{Cost: Reboot, Note: "the node's address changes"}},
}

var peerURL = regexp.MustCompile(`--initial-advertise-peer-urls=\S+`)

// loopbackPeer is the peerURL of a lone master that has no fixed address. It may change, because the first master
// to join gives etcd the new address.
const loopbackPeer = "--initial-advertise-peer-urls=https://127.0.0.1:2380"

func exactly(path string) *regexp.Regexp {
	return regexp.MustCompile("^" + regexp.QuoteMeta(path) + "$")
}
func reinstall(why string) Effect   { return Effect{Cost: Reinstall, Note: why} }
func newCluster(what string) Effect { return reinstall("only a new cluster can change " + what) }

// immutableEffect returns the effect of a change to an immutable setting, and false for any other change.
func immutableEffect(c Change) (Effect, bool) {
	if c.Action != Changed && c.Name == EtcdManifest {
		return reinstall("the node becomes a master, or ceases to be one"), true
	}
	for _, f := range immutable {
		if !f.path.MatchString(c.Name) {
			continue
		}
		// A new .conflist would have the bridge take over from another CNI, whose addresses the pods still have.
		old, now := f.part.FindString(c.Before.Text), f.part.FindAllString(c.After.Text, -1)
		if old != "" && old != loopbackPeer && !slices.Contains(now, old) ||
			c.Action == Added && strings.HasSuffix(c.Name, ".conflist") {
			return f.Effect, true
		}
	}
	return Effect{}, false
}

var sysctlName = regexp.MustCompile(`(?m)^-?([\w./*-]+)\s*=`)

// Sysctls returns the names that a file of sysctl.d sets.
func Sysctls(text string) (names []string) {
	for _, match := range sysctlName.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

// spareCardsNote is for a node that gets the spare cards' profile with never-default or ignore-auto-dns.
const spareCardsNote = "cards that cluster.yaml does not name keep their DHCP addresses, " +
	"but no longer replace the main interface's " +
	"gateway or add to its name servers; if the node needs theirs, declare them in network.interfaces first"

// note returns a warning for a change that a restart does not fully bring about, or else otherwise.
func note(c Change, otherwise string) string {
	old, now := c.Before.Text, c.After.Text
	dropped := func(name string) bool { return !slices.Contains(Sysctls(now), name) }
	switch {
	case strings.HasPrefix(c.Name, "/etc/sysctl.") && slices.ContainsFunc(Sysctls(old), dropped):
		return "a setting that is dropped keeps its value until a reboot"
	case c.Name == profiles.SpareKeyfile && c.Action == Added && strings.Contains(now, "=true\n"):
		return spareCardsNote
	}
	return otherwise
}
