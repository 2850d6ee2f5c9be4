package compose

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/profiles"
)

// Every master starts as a backup and never preempts, so the address moves only
// when its holder fails. The check sends no credential, so it need not verify.
// It passes while an API server serves out its shutdown delay, because moving the
// address would cut the connections that the API server is about to close in order.
//
// The holder repeats its gratuitous ARP, so that after two masters have both held
// the address, no neighbour keeps the wrong one's MAC address for long.
//
// There is no check_unicast_src: a master must hear the ones that were added
// after its own config was rendered.
const keepalivedConfig = `global_defs {
  enable_script_security
  script_user root
  vrrp_version 3
}

vrrp_script apiserver {
  script "/usr/bin/curl --silent --fail --insecure --max-time 3 -o /dev/null https://127.0.0.1:%d/readyz?exclude=shutdown"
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
  priority %d
  virtual_router_id %d
  garp_master_refresh 5
  unicast_src_ip %s
  unicast_peer {
    %s
  }
  virtual_ipaddress {
    %s
  }
  track_script {
    apiserver
  }
}
`

func (c *Composer) keepalivedFiles(n *profiles.Node) []ignition.File {
	if !c.cluster.VIP || !n.Role.Master {
		return nil
	}
	vip := netip.MustParseAddr(c.cluster.Endpoint.Host) // the project has checked it
	own, _ := n.AddressLike(vip)
	peers := strings.Join(c.vrrpPeers(n, vip), "\n    ")
	// While a cluster grows, two masters may both hold the address. Only the one that knows fewer masters hears the other, so
	// it must have the lower priority and give way. VRRP reserves 255.
	priority := min(99+len(c.project.Masters), 254)
	config := fmt.Sprintf(keepalivedConfig, c.cluster.Port, priority,
		c.cluster.RouterID, own.Addr(), peers, netip.PrefixFrom(vip, vip.BitLen()))
	environment := fmt.Sprintf("VIP=%s\nENDPOINT=%s\nADDRESS=%s\nROUTER_ID=%d\n",
		vip, c.cluster.Endpoint, own.Addr(), c.cluster.RouterID)
	at := c.cluster.File.VIP.Pos
	return []ignition.File{
		file("/etc/keepalived/keepalived.conf", 0o644, config, at, "vip"),
		file("/etc/imgforge/vip.env", 0o644, environment, at, "vip"),
	}
}

// vrrpPeers returns the addresses to which n advertises. With unicast, other
// clusters and routers never hear it, whatever their router IDs.
func (c *Composer) vrrpPeers(n *profiles.Node, vip netip.Addr) (peers []string) {
	for _, master := range c.project.Masters {
		if master.Name != n.Name {
			address, _ := master.AddressLike(vip)
			peers = append(peers, address.Addr().String())
		}
	}
	if peers == nil {
		// Without a peer keepalived would use multicast. Only the address's holder
		// advertises, so what it sends to that address stays on the machine.
		return []string{vip.String()}
	}
	return peers
}
