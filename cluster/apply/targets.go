package apply

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
	"github.com/imgforge/imgforge/render/redact"
)

// Targets renders listed nodes for apply, masters first. A dry run keeps none of the secrets that it has to make.
func Targets(ctx context.Context, w *render.Workspace, nodes []*profiles.Node, dryRun bool) (targets []*Target, err error) {
	for _, n := range nodes {
		if n.IsPool() {
			return nil, diag.Errorf(diag.Pos{}, "unknown-node",
				"the role %s lists no nodes, and apply reaches only those whose host keys it has rendered", n.Role.Name).
				WithHint("boot the role's machines again from the new config; " +
					"a new token reaches the cluster through the masters").Err()
		}
	}
	if !secrets.Exists(w.Dir()) {
		return nil, diag.Errorf(diag.Pos{File: "secrets"}, "lost-authority",
			"the project has no secrets, so no running node can be its own").
			WithHint("restore secrets/; a first boot needs only `imgforge render`").Err()
	}
	var in render.Inputs
	if dryRun {
		in.Secrets = render.DryRun
	}
	result, err := w.Render(ctx, nodes, in)
	if err != nil {
		return nil, err
	}
	software, err := w.Software()
	if err != nil {
		return nil, err
	}
	for _, r := range result.Nodes {
		targets = append(targets, targetOf(w.Project, r, software[r.Node.Role]))
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(targets, func(a, b *Target) int { return cmp.Compare(rank[a.Master], rank[b.Master]) })
	return targets, nil
}

func targetOf(p *profiles.Project, r render.Rendered, software render.Software) *Target {
	n, host := r.Node, r.Node.Name
	if n.Address().IsValid() {
		host = n.Address().String()
	}
	if p.OS.Image.Value != "" { // a base of the user's own need not be of the stream's release
		delete(software, render.OSRelease)
	}
	var masters []Master
	for _, master := range p.Masters {
		masters = append(masters, Master{Name: master.Name, PeerURL: kube.PeerURL(master)})
	}
	var vip string
	if k := p.Kubernetes; k.VIP {
		vip = k.Endpoint.Host
	}
	return &Target{
		Name: n.Name, Role: n.Role.Name, Address: net.JoinHostPort(host, "22"), HostKey: r.HostKey,
		Kubernetes: n.Role.Kubernetes, Master: n.Role.Master, Masters: masters, VIP: vip,
		Payload: n.Role.Payload, Software: software, Wanted: nodestate.Of(r.Config),
		CertificateLifetime: p.PKI.CertificateLifetime, Redactor: redact.New(n.Values),
	}
}
