package prepare

import (
	"context"
	"slices"
	"time"

	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/status"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

// List returns a project's machines, without anything to boot them with.
func List(p *profiles.Project) *netboot.Site {
	site := &netboot.Site{Cluster: p.Name, Masters: media.MasterList(p), Assets: map[string]netboot.Asset{}}
	for _, n := range p.Nodes {
		site.Add(describe(n))
	}
	return site
}

// Machines loads the project in dir, and lists it.
func Machines(dir, outDir string, now time.Time) (*netboot.Site, error) {
	w, err := render.Open(dir, outDir, now)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	return List(w.Project), nil
}

func describe(n *profiles.Node) *netboot.Machine {
	m := &netboot.Machine{
		Name: n.Name, Role: n.Role.Name, Kubernetes: n.Role.Kubernetes, Master: n.Role.Master,
		UUID: n.UUID, Serial: n.Serial, Install: media.Installs(n),
	}
	// A machine may boot from any of its cards.
	for _, c := range n.Connections {
		devices := []profiles.Device{c.Device}
		if c.Bond != nil {
			devices = append(devices, c.Bond.Members...)
		}
		for _, d := range devices {
			if d.MAC != "" && !slices.Contains(m.MACs, d.MAC) {
				m.MACs = append(m.MACs, d.MAC)
			}
		}
	}
	if len(n.Addresses) == 0 {
		return m // whatever its other interfaces have, it may ask from an address that DHCP chose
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

// API returns the cluster's API, at server if that is not nil.
func API(ctx context.Context, w *render.Workspace, server *profiles.Endpoint) (*status.API, error) {
	kubeconfig, _, err := w.Kubeconfig(ctx, nil)
	if err != nil {
		return nil, err
	}
	api, err := status.NewAPI(kubeconfig)
	if err != nil {
		return nil, err
	}
	switch {
	case server != nil:
		api.Server = server.String()
	case w.Cluster.Endpoint.Host != "":
		api.Server = w.Cluster.Endpoint.String()
	case len(w.Project.Masters) > 0:
		api.Master, api.Port = w.Project.Masters[0].Name, uint16(w.Cluster.Port)
	}
	return api, nil
}
