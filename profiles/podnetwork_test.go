package profiles_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/imgforge/imgforge/internal/projectfs"
	"github.com/imgforge/imgforge/profiles"
)

func TestPodNetworkHasRoom(t *testing.T) {
	const dual = "[10.244.0.0/16, 'fd00::/56']"
	for _, c := range []struct {
		cni, pods, flags, kubelet string
		nodes                     int
		want                      string // empty if all is well
	}{
		{pods: "10.244.0.0/25", nodes: 1, want: ":2:52: error: the pod network 10.244.0.0/25 is smaller than the /24"},
		{pods: "'fd00::/112'", nodes: 1, want: "error: the pod network fd00::/112 is smaller than the /64"},
		{pods: "10.244.0.0/25", flags: "node-cidr-mask-size: 25", nodes: 1},
		{pods: "'fd00::/112'", flags: "node-cidr-mask-size-ipv6: 120", nodes: 3},
		{pods: "10.244.0.0/23", nodes: 2},
		{pods: "10.244.0.0/23", nodes: 3, want: "error: the pod network 10.244.0.0/23 has room for 2 of the 3 nodes"},
		{pods: "10.244.0.0/23", flags: "node-cidr-mask-size-ipv4: '${{ vars.mask }}'", nodes: 4},
		{pods: "[10.244.0.0/16, 'fd00::/64']", nodes: 2, want: "error: the pod network fd00::/64 has room for 1 of the 2"},
		{pods: "[10.244.0.0/16, 'fd00::/64']", flags: "node-cidr-mask-size-ipv6: 80", nodes: 2},
		{flags: "--node-cidr-mask-size: 17", nodes: 3,
			want: "error: the pod network 10.244.0.0/16 has room for 2 of the 3 nodes, at a /17"},
		{flags: "node-cidr-mask-size: 15", nodes: 1, want: "is smaller than the /15"},
		{flags: "node-cidr-mask-size: 0", nodes: 3},
		{flags: "node-cidr-mask-size: 33", nodes: 1, want: `error: "33" is not a size`},
		{flags: "node-cidr-mask-size: big", nodes: 1, want: `error: "big" is not a size`},
		{pods: "'fd00::/47'", nodes: 1, want: "error: kube-controller-manager cannot divide"},
		{pods: dual, flags: "node-cidr-mask-size: 24", nodes: 1,
			want: "error: kube-controller-manager refuses this node-cidr-mask-size for"},
		{flags: "node-cidr-mask-size-ipv6: 64", nodes: 1, want: "refuses this node-cidr-mask-size-ipv6"},
		{flags: "node-cidr-mask-size: 24, node-cidr-mask-size-ipv4: 24", nodes: 1, want: "refuses this node-cidr-mask-size for"},

		{kubelet: "maxPods: 253", nodes: 1},
		{kubelet: "maxPods: 254", nodes: 1,
			want: ":3:20: error: the kubelet takes up to 254 pods, and a node's /24 has addresses for 253"},
		{kubelet: "maxPods: 500", flags: "node-cidr-mask-size: 23", nodes: 1},
		{flags: "node-cidr-mask-size: 26", nodes: 1,
			want: "error: the kubelet takes up to 110 pods, and a node's /26 has addresses for 61"},
		{flags: "node-cidr-mask-size: 26", kubelet: "maxPods: '${{ vars.mask }}'", nodes: 1},
		{pods: "[10.244.0.0/16, 'fd00::/112']", flags: "node-cidr-mask-size-ipv6: 122",
			nodes: 1, want: "a node's /122 has addresses for 62"},

		{cni: "bridge", pods: "10.244.0.0/25", nodes: 2, want: "error: the pod network 10.244.0.0/25 is smaller than the /24"},
		{cni: "bridge", pods: "[10.244.0.0/16, 'fd00::/64']", nodes: 2, want: "would share fd00::/64"},
		{cni: "bridge", kubelet: "maxPods: 500", nodes: 1, want: "error: the kubelet takes up to 500 pods"},
		{cni: "none", pods: "10.244.0.0/24", nodes: 2, want: "`allocate-node-cidrs: false`"},
		{cni: "none", kubelet: "maxPods: 500", nodes: 1, want: "warning: the kubelet takes up to 500 pods"},
		{cni: "none", pods: "10.244.0.0/24", flags: "allocate-node-cidrs: false", kubelet: "maxPods: 500", nodes: 2},
	} {
		problems := podNetworkProblems(c.cni, c.pods, c.flags, c.kubelet, c.nodes)
		if !strings.Contains(problems, c.want) || c.want == "" && problems != "" {
			t.Errorf("%+v gives:\n%s", c, problems)
		}
	}
}

func TestPodNetworksOfEverySize(t *testing.T) {
	for address, usable := range map[string][2]int{"10.0.0.0": {8, 22}, "fd00::": {48, 62}} {
		addr := netip.MustParseAddr(address)
		services := "2001:db8:1::/112"
		if addr.Is4() {
			services = "172.16.0.0/16"
		}
		for bits := range addr.BitLen() + 1 {
			pods := fmt.Sprintf("'%s', serviceCIDR: '%s'", netip.PrefixFrom(addr, bits).Masked(), services)
			problems := podNetworkProblems("flannel", pods, "", "", 3)
			if (problems == "") != (bits >= usable[0] && bits <= usable[1]) {
				t.Errorf("%s gives %q", pods, problems)
			}
			if bits > usable[1] && podNetworkProblems("bridge", pods, "", "", 3) == "" {
				t.Errorf("the bridge takes %s", pods)
			}
		}
	}
}

func podNetworkProblems(cni, pods, flags, kubelet string, nodes int) string {
	if cni == "" {
		cni = "flannel"
	}
	if pods == "" {
		pods = "10.244.0.0/16"
	}
	text := fmt.Sprintf("version: 1\nkubernetes: {endpoint: api, cni: %-7s, podCIDR: %s, controllerManager: {extraArgs: {%s}}}\n",
		cni, pods, flags)
	text += "kubelet: {" + kubelet + "}\nvars: {mask: 25}\nnodes:\n"
	role := "master"
	for i := 1; i <= nodes; i++ {
		text += fmt.Sprintf("- {name: n%d, role: %s, dhcp: true, address: [192.0.2.%[1]d/24, '2001:db8::%[1]d/64']}\n", i, role)
		role = "worker"
	}
	_, problems := profiles.Load(projectfs.Wrap(fstest.MapFS{"cluster.yaml": {Data: []byte(text)}}, ""))
	return problems.Error()
}
