package compose

import (
	"fmt"
	"strings"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/profiles"
)

const bridgeConfig = `{
  "cniVersion": "1.0.0",
  "name": "imgforge",
  "plugins": [
    {
      "type": "bridge",
      "bridge": "cni0",
      "isDefaultGateway": true,
      "hairpinMode": true,%s
      "ipam": {"type": "host-local", "dataDir": "/run/cni/networks", "ranges": [%s]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

// The bridge plugin's own masquerading would also hide a pod's address from the
// pods of other nodes, so these rules apply only to what leaves the pod network.
const masqueradeRules = `table inet imgforge
delete table inet imgforge
table inet imgforge {
  chain postrouting {
    type nat hook postrouting priority srcnat + 10;
%s  }
}
`

func (c *Composer) bridgeFiles(n *profiles.Node) []ignition.File {
	if c.cluster.CNI != profiles.Bridge {
		return nil
	}
	var ranges []string
	var mtu, rules string
	for i, part := range n.PodCIDRs {
		ranges = append(ranges, fmt.Sprintf(`[{"subnet": %q}]`, part))
		family := "ip6"
		if part.Addr().Is4() {
			family = "ip"
		}
		rules += fmt.Sprintf("    %s saddr %s %[1]s daddr != %[3]s fib daddr type unicast masquerade\n",
			family, part, c.cluster.PodCIDRs[i])
	}
	if size := n.Connections[0].MTU; size != 0 {
		mtu = fmt.Sprintf("\n      \"mtu\": %d,", size)
	}
	at := c.cluster.File.CNI.Pos
	return []ignition.File{
		file("/etc/cni/net.d/10-imgforge-bridge.conflist", 0o644,
			fmt.Sprintf(bridgeConfig, mtu, strings.Join(ranges, ", ")), at, "cni: bridge"),
		file("/etc/imgforge/masquerade.nft", 0o644, fmt.Sprintf(masqueradeRules, rules), at, "cni: bridge"),
	}
}
