package compose

import (
	"fmt"
	"strings"

	"github.com/imgforge/imgforge/internal/ignition"
)

// These rules are on the forward hook, which sees what pods send but not what the node itself sends. The hook sees an address
// after a Service has translated it, and no other table's `accept` overrides its verdict. Some clouds serve DNS and NTP at the
// same address, so only TCP is refused, and not on the DNS port.
const metadataRules = `table inet imgforge-metadata {
  chain forward {
    type filter hook forward priority filter - 10;
    ip daddr { %s } tcp dport != 53 reject with tcp reset
    ip6 daddr { %s } tcp dport != 53 reject with tcp reset
  }
}
`

// metadataFile keeps pods from reading the node's config in a cloud's user data. If pods are allowed to, the file is still
// needed to remove the rules from a running node.
func (c *Composer) metadataFile() ignition.File {
	text := "table inet imgforge-metadata\ndelete table inet imgforge-metadata\n"
	var v4, v6 []string
	for _, addr := range c.cluster.ClosedToPods {
		if addr.Is4() {
			v4 = append(v4, addr.String())
		} else {
			v6 = append(v6, addr.String())
		}
	}
	if len(c.cluster.ClosedToPods) > 0 {
		text += fmt.Sprintf(metadataRules, strings.Join(v4, ", "), strings.Join(v6, ", "))
	}
	return file("/etc/imgforge/metadata.nft", 0o644, text, c.cluster.File.Metadata.AllowPods.Pos, "metadataService")
}
