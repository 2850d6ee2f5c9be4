package profiles

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/yamlfile"
)

const (
	maskFlag       = "node-cidr-mask-size"
	defaultMaxPods = 110 // the kubelet's default
	// maxSplitIPv6 is the most bits by which kube-controller-manager divides an IPv6 network.
	maxSplitIPv6 = 16
)

// podNetwork checks that every node gets a part of each pod network, and every pod
// an address in it. It runs once ${{ }} is replaced in flags and kubelet settings.
func (l *loader) podNetwork(p *Project) {
	k := p.Kubernetes
	if k.CNI == Bridge {
		for _, n := range p.members() {
			for _, part := range n.PodCIDRs {
				l.roomForPods(k, n, part, n.Pos, "give the node a wider `podCIDR`")
			}
		}
		return
	}
	flags := k.File.ControllerManager.ExtraArgs
	if allocates, err := strconv.ParseBool(flags["allocate-node-cidrs"].Value); err == nil && !allocates {
		return // the CNI divides the network in its own way
	}
	l.checkMaskFlags(k)
	for _, network := range k.PodCIDRs {
		flag := maskFlagFor(k, network)
		mask, valid := l.nodeMask(flags[flag], network)
		if !valid || !l.roomForNodes(p, network, mask, flag) {
			continue
		}
		for _, n := range p.All() {
			if n.Role.Kubernetes {
				l.roomForPods(k, n, netip.PrefixFrom(network.Addr(), mask.Value),
					mask.Pos, "lower "+flag+" in kubernetes.controllerManager.extraArgs")
			}
		}
	}
}

func familyMaskFlag(network netip.Prefix) string {
	if network.Addr().Is4() {
		return maskFlag + "-ipv4"
	}
	return maskFlag + "-ipv6"
}

// maskFlagFor returns the flag that sets, or would set, the size of a node's part of the network.
func maskFlagFor(k Kubernetes, network netip.Prefix) string {
	if len(k.PodCIDRs) == 1 && !isGiven(k.File.ControllerManager.ExtraArgs[familyMaskFlag(network)]) {
		return maskFlag
	}
	return familyMaskFlag(network)
}

// isGiven reports whether a mask flag is set. kube-controller-manager takes 0 to mean that it is not.
func isGiven(mask Text) bool { return mask.IsSet() && mask.Value != "0" }

// checkMaskFlags refuses the combinations of mask flags that make kube-controller-manager exit.
func (l *loader) checkMaskFlags(k Kubernetes) {
	used := lists.Map(k.PodCIDRs, func(network netip.Prefix) string { return maskFlagFor(k, network) })
	for _, flag := range []string{maskFlag, maskFlag + "-ipv4", maskFlag + "-ipv6"} {
		if t := k.File.ControllerManager.ExtraArgs[flag]; isGiven(t) && !slices.Contains(used, flag) {
			l.topologyErrorf(t.Pos, "network", "give each IP family of podCIDR one flag: "+maskFlag+"-ipv4 or "+maskFlag+"-ipv6",
				"kube-controller-manager refuses this %s for the pod network %s", flag, Join(k.PodCIDRs))
		}
	}
}

// nodeMask returns the prefix length of a node's part of the network. The default has no position.
func (l *loader) nodeMask(flag Text, network netip.Prefix) (mask yamlfile.At[int], valid bool) {
	if !isGiven(flag) {
		return yamlfile.At[int]{Value: podBits(network.Addr())}, true
	}
	bits, err := strconv.ParseInt(flag.Value, 0, 32)
	if longest := network.Addr().BitLen() - 2; err != nil || bits < 1 || int(bits) > longest {
		l.topologyErrorf(flag.Pos, "network",
			fmt.Sprintf("write a prefix length up to %d, such as %d", longest, podBits(network.Addr())),
			"%.80q is not a size for a node's part of %s", flag.Value, network)
		return mask, false
	}
	return yamlfile.At[int]{Value: int(bits), Pos: flag.Pos}, true
}

// roomForNodes checks that each listed node gets a part of the network; a pool's machines cannot be counted. It reports whether
// the network can be divided at all.
func (l *loader) roomForNodes(p *Project, network netip.Prefix, mask yamlfile.At[int], flag string) bool {
	k, members := p.Kubernetes, p.members()
	at := cmp.Or(mask.Pos, podNetworkPos(k))
	hint := "widen kubernetes.podCIDR, or raise " + flag + " in kubernetes.controllerManager.extraArgs" + ownAddressesHint(k)
	switch split := mask.Value - network.Bits(); {
	case split < 0:
		l.topologyErrorf(at, "network", hint,
			"the pod network %s is smaller than the /%d that each node gets", network, mask.Value)
		return false
	case split > maxSplitIPv6 && network.Addr().Is6():
		l.topologyErrorf(at, "network",
			fmt.Sprintf("use a podCIDR of /%d or narrower, or lower %s", mask.Value-maxSplitIPv6, flag),
			"kube-controller-manager cannot divide %s into parts of /%d: they would be more than %d",
			network, mask.Value, 1<<maxSplitIPv6)
		return false
	case len(members) > 1<<split:
		l.topologyErrorf(at, "network", hint, "the pod network %s has room for %d of the %d nodes, at a /%d each",
			network, 1<<split, len(members), mask.Value)
	}
	return true
}

func podNetworkPos(k Kubernetes) diag.Pos {
	if len(k.File.PodCIDR) > 0 {
		return k.File.PodCIDR[0].Pos
	}
	return diag.Pos{File: ClusterFileName}
}

func ownAddressesHint(k Kubernetes) string {
	if k.CNI != NoCNI {
		return ""
	}
	return "; if your CNI gives out addresses by itself, set `allocate-node-cidrs: false` there"
}

// roomForPods checks that a node's part of a pod network has an address for each pod. sizedAt is the setting that decided the
// part's size, and widen tells the user how to make it larger.
func (l *loader) roomForPods(k Kubernetes, n *Node, part netip.Prefix, sizedAt diag.Pos, widen string) {
	// The network's own address, the gateway's and IPv4's broadcast address go to no pod.
	room := 1<<min(part.Addr().BitLen()-part.Bits(), 30) - 2
	if part.Addr().Is4() {
		room--
	}
	limit := maxPods(n)
	if room < 1 || limit.Value <= room {
		return // a part without any room has been reported
	}
	at := cmp.Or(limit.Pos, sizedAt)
	f := diag.Errorf(at, "network", "the kubelet takes up to %d pods, and a node's /%d has addresses for %d",
		limit.Value, part.Bits(), room).Because(ErrTopology).
		WithHint("set kubelet.maxPods to %d or less, or %s%s", room, widen, ownAddressesHint(k))
	if k.CNI == NoCNI { // the user's CNI may ignore the node's part
		f.Severity = diag.Warning
	}
	l.problems.Add(f)
}

// maxPods returns the node's limit on pods. The kubelet's default has no position. A value of the wrong type counts as the
// default here, and is reported with the other kubelet settings.
func maxPods(n *Node) yamlfile.At[int] {
	for _, level := range slices.Backward(n.Kubelet) {
		if value := yamlfile.Lookup(level.Value, "maxPods"); value != nil {
			var count int
			if value.Decode(&count) != nil || count == 0 {
				break
			}
			return yamlfile.At[int]{Value: count, Pos: yamlfile.PosOf(level.Pos.File, value)}
		}
	}
	return yamlfile.At[int]{Value: defaultMaxPods}
}
