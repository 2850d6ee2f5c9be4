package prepare

import (
	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/profiles"
)

// List returns a site that has a project's machines, but no configs or assets.
func List(p *profiles.Project) *netboot.Site {
	site := &netboot.Site{Cluster: p.Name, Masters: media.MasterList(p), Assets: map[string]netboot.Asset{}}
	for _, n := range p.Nodes {
		site.Add(describe(n))
	}
	return site
}

func describe(n *profiles.Node) *netboot.Machine {
	m := &netboot.Machine{
		Name: n.Name, Role: n.Role.Name, Kubernetes: n.Role.Kubernetes, Master: n.Role.Master,
		UUID: n.UUID, Serial: n.Serial, Install: media.Installs(n),
		MACs: media.MACs(n.Connections...), // a machine may boot from any of its cards
	}
	if len(n.Addresses) == 0 {
		return m // It may ask from any address that DHCP chooses, so those of its other interfaces are not listed either.
	}
	for _, address := range n.Addresses {
		m.Addresses = append(m.Addresses, address.Addr())
		if n.Connections[0].DHCP && address.Addr().Is4() {
			m.Reserved = address.Addr()
		}
	}
	for _, c := range n.Connections[1:] {
		for _, address := range c.Addresses {
			m.Addresses = append(m.Addresses, address.Addr())
		}
	}
	return m
}
