package compose

import (
	"fmt"
	"net/netip"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/project"
)

// Every master starts as a backup of equal priority, so the address moves only
// when its holder fails. The check sends no credential, so it need not verify.
const keepalivedConfig = `global_defs {
  enable_script_security
  script_user root
  vrrp_version 3
}

vrrp_script apiserver {
  script "/usr/bin/curl --silent --fail --insecure --max-time 3 --output /dev/null https://127.0.0.1:%d/readyz"
  interval 2
  timeout 4
  rise 1
  fall 3
  init_fail
}

vrrp_instance kubernetes {
  include /etc/keepalived/interface.conf
  state BACKUP
  nopreempt
  priority 100
  virtual_router_id %d
%s  virtual_ipaddress {
    %s
  }
  track_script {
    apiserver
  }
}
`

func (c *Composer) keepalivedFiles(n *project.Node) []butane.File {
	if !c.cluster.VIP || !n.Role.Master {
		return nil
	}
	vip := netip.MustParseAddr(c.cluster.Endpoint.Host) // the project has checked it
	// Unicast crosses networks that drop multicast.
	var peers, unicast string
	for _, master := range c.project.Masters {
		if address, _ := master.AddressLike(vip); master != n {
			peers += "    " + address.Addr().String() + "\n"
		}
	}
	if own, _ := n.AddressLike(vip); peers != "" {
		unicast = fmt.Sprintf("  unicast_src_ip %s\n  unicast_peer {\n%s  }\n", own.Addr(), peers)
	}
	// Clusters on one network have different addresses, and so different router IDs.
	routerID := max(vip.As16()[15], 1)
	text := fmt.Sprintf(keepalivedConfig, c.cluster.Port, routerID, unicast, netip.PrefixFrom(vip, vip.BitLen()))
	return []butane.File{file("/etc/keepalived/keepalived.conf", 0o644, text, c.cluster.File.VIP.Pos, "vip")}
}
