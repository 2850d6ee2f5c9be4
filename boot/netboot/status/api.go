package status

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/render/kube"
)

// Readiness is what the cluster's API said of its nodes. Its zero value knows of none.
type Readiness struct {
	Error string

	ready map[string]condition
	names map[netip.Addr]string
}

// condition has the times of a node's Ready condition.
type condition struct{ LastHeartbeatTime, LastTransitionTime time.Time }

// Answered reports whether the cluster's API answered.
func (r Readiness) Answered() bool { return r.ready != nil }

// Ready reports whether a node is Ready, according to a heartbeat at or after the given time.
func (r Readiness) Ready(node string, after time.Time) bool { return !r.since(node, after).IsZero() }

// since returns when a node became Ready, or zero if it is not Ready. The API goes on showing a node's last heartbeat
// for a while, so a heartbeat from before the config was released belongs to an earlier boot and does not count.
func (r Readiness) since(node string, released time.Time) time.Time {
	c, ready := r.ready[node]
	switch {
	case !ready || c.LastHeartbeatTime.Before(released):
		return time.Time{}
	case c.LastTransitionTime.Before(released):
		return c.LastHeartbeatTime
	}
	return c.LastTransitionTime
}

// API asks a cluster which of its nodes are Ready.
type API struct {
	// Server is the API's host and port. If it is empty, Master's address is taken from the journal.
	Server string
	Master string
	Port   uint16

	client *http.Client
}

// NewAPI returns an API that uses the credentials in one of imgforge's kubeconfigs.
func NewAPI(kubeconfig string) (*API, error) {
	config, err := kube.ClientTLS(kubeconfig)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return &API{client: &http.Client{Transport: transport, Timeout: 10 * time.Second}}, nil
}

// Started reports whether any Kubernetes node has had its config, so that there may be an API to ask.
func Started(site *netboot.Site, state *journal.State) bool {
	for _, record := range state.Unknown {
		if record.ReleasedTo.IsValid() { // an unlisted machine has had the pool's config
			return true
		}
	}
	return slices.ContainsFunc(site.Machines,
		func(m *netboot.Machine) bool { return m.Kubernetes && state.Nodes[m.Name].ReleasedTo.IsValid() })
}

// Ask returns what the cluster says now.
func (a *API) Ask(ctx context.Context, state *journal.State) Readiness {
	server := a.Server
	if holder := state.Nodes[a.Master].ReleasedTo; server == "" && holder.IsValid() {
		server = netip.AddrPortFrom(holder, a.Port).String()
	} else if server == "" {
		return Readiness{Error: "the master's address is not known: name it with --server"}
	}
	nodes, err := kubeclient.New(server, a.client).Nodes(ctx)
	if err != nil {
		return Readiness{Error: "cannot ask " + server + ": " + err.Error()}
	}
	return ReadinessOf(nodes)
}

// ReadinessOf returns what the API's list of nodes says.
func ReadinessOf(nodes []corev1.Node) Readiness {
	r := Readiness{ready: map[string]condition{}, names: map[netip.Addr]string{}}
	for _, node := range nodes {
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
				r.ready[node.Name] = condition{c.LastHeartbeatTime.UTC(), c.LastTransitionTime.UTC()}
			}
		}
		for _, a := range node.Status.Addresses {
			if address, err := netip.ParseAddr(a.Address); err == nil {
				r.names[address] = node.Name
			}
		}
	}
	return r
}
