package profiles

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// maxBridged bounds `cni: bridge`, where every node holds a route to every other.
const maxBridged = 256

// bridge gives each node its part of the pod network, and routes to the others' parts.
func (l *loader) bridge(p *Project, members []*Node) {
	if len(members) > maxBridged {
		l.errorf(p.Kubernetes.File.CNI.Pos, "limit", "use `cni: flannel`", "`cni: bridge` serves at most %d nodes", maxBridged)
		return
	}
	before := len(l.problems)
	for i, n := range members {
		n.PodCIDRs = l.podCIDRs(p.Kubernetes, n)
		if len(members) > 1 && !l.failedSince(before) {
			l.checkRoutable(n, members[:i])
		}
	}
	if l.failedSince(before) {
		return
	}
	ordered := slices.SortedFunc(slices.Values(members),
		func(a, b *Node) int { return a.PodCIDRs[0].Addr().Compare(b.PodCIDRs[0].Addr()) })
	for _, n := range members {
		for _, other := range ordered {
			for _, network := range other.PodCIDRs {
				if via, ok := other.AddressLike(network.Addr()); ok && other != n {
					n.Connections[0].Routes = append(n.Connections[0].Routes, Route{To: network, Via: via.Addr()})
				}
			}
		}
	}
}

func (l *loader) failedSince(count int) bool { return l.problems[count:].HasErrors() }

// podCIDRs returns the node's part of each pod network. The default is derived from the node's address and not from its place
// in the list, so that adding or removing a node renumbers no other.
func (l *loader) podCIDRs(k Kubernetes, n *Node) (parts []netip.Prefix) {
	if len(n.PodCIDRs) > 0 {
		isPartOf := func(part, whole netip.Prefix) bool { return whole.Overlaps(part) && part.Bits() >= whole.Bits() }
		if !slices.EqualFunc(n.PodCIDRs, k.PodCIDRs, isPartOf) {
			l.topologyErrorf(n.Pos, "network", "list one part of each, in the same order",
				"the podCIDR of %s is not a part of %s", n.Name, Join(k.PodCIDRs))
		}
		for _, part := range n.PodCIDRs {
			if part.Addr().BitLen()-part.Bits() < 2 {
				l.topologyErrorf(n.Pos, "network", "use a shorter prefix, such as /24 or /64",
					"the podCIDR %s has no room for a gateway and a pod", part)
			}
		}
		return n.PodCIDRs
	}
	// The host bits of the node's address, 16 at most, number its part of each pod network.
	var host uint32
	if addr := n.Address(); addr.IsValid() {
		bytes := addr.As16()
		host = binary.BigEndian.Uint32(bytes[12:]) & (1<<min(addr.BitLen()-n.Addresses[0].Bits(), 16) - 1)
	}
	for _, whole := range k.PodCIDRs {
		bits := podBits(whole.Addr())
		if whole.Bits() > bits {
			l.topologyErrorf(podNetworkPos(k), "network", "widen kubernetes.podCIDR, or set `podCIDR` on each node",
				"the pod network %s is smaller than the /%d that each node gets", whole, bits)
			return nil
		}
		index := host & (1<<min(bits-whole.Bits(), 16) - 1)
		bytes := whole.Addr().AsSlice()
		bytes[bits/8-1] |= byte(index)
		bytes[bits/8-2] |= byte(index >> 8)
		addr, _ := netip.AddrFromSlice(bytes)
		parts = append(parts, netip.PrefixFrom(addr, bits))
	}
	return parts
}

// checkRoutable checks that n and the earlier nodes can route to each other's pods.
func (l *loader) checkRoutable(n *Node, earlier []*Node) {
	const hint = "give every node a fixed address on one network, or use `cni: flannel`"
	if len(n.Addresses) == 0 {
		l.topologyErrorf(n.Pos, "network", hint, "`cni: bridge` has no route to the pods of %s, which is on DHCP", n.Name)
		return
	}
	for _, other := range earlier {
		for i, part := range n.PodCIDRs {
			own, _ := n.AddressLike(part.Addr())
			theirs, _ := other.AddressLike(part.Addr())
			if own.Masked() != theirs.Masked() {
				l.topologyErrorf(n.Pos, "network", hint, "`cni: bridge` cannot route between %s on %s and %s on %s",
					n.Name, own.Masked(), other.Name, theirs.Masked())
				return
			}
			if part.Overlaps(other.PodCIDRs[i]) {
				l.topologyErrorf(n.Pos, "overlapping-networks", "set `podCIDR` on one of the two nodes",
					"the pods of %s and of %s would share %s", n.Name, other.Name, part)
				return
			}
		}
	}
}
