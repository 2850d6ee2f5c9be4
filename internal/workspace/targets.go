package workspace

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/imgforge/imgforge/internal/apply"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/diff"
	"github.com/imgforge/imgforge/internal/kube"
	"github.com/imgforge/imgforge/internal/nodestate"
	"github.com/imgforge/imgforge/internal/project"
	"github.com/imgforge/imgforge/internal/redact"
	"github.com/imgforge/imgforge/internal/secrets"
)

// Targets renders listed nodes for apply, masters first. With dryRun it keeps none of the secrets that it has to make.
func (w *Workspace) Targets(ctx context.Context, nodes []*project.Node, dryRun bool) (targets []*apply.Target, err error) {
	for _, n := range nodes {
		if n.Name == "" {
			return nil, diag.Errorf(diag.Pos{}, "unknown-node", "the role %s lists no nodes, and apply reaches only those whose host keys it has rendered", n.Role.Name).
				WithHint("boot the role's machines again from the new config; a new token reaches the cluster through the masters").Err()
		}
	}
	if !secrets.Exists(w.dir) {
		return nil, diag.Errorf(diag.Pos{File: "secrets"}, "lost-authority", "the project has no secrets, so no running node can be its own").
			WithHint("restore secrets/; a first boot needs only `imgforge render`").Err()
	}
	var in Inputs
	if dryRun {
		in.Secrets = DryRun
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
		targets = append(targets, w.target(r, software[r.Node.Role]))
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(targets, func(a, b *apply.Target) int { return cmp.Compare(rank[a.Master], rank[b.Master]) })
	return targets, nil
}

func (w *Workspace) target(r Rendered, software diff.Software) *apply.Target {
	n, host := r.Node, r.Node.Name
	if n.Address().IsValid() {
		host = n.Address().String()
	}
	if w.Project.OS.Image.Value != "" { // a base of the user's own need not be of the stream's release
		delete(software, diff.OSRelease)
	}
	var masters []apply.Master
	for _, master := range w.Project.Masters {
		masters = append(masters, apply.Master{Name: master.Name, PeerURL: kube.PeerURL(master)})
	}
	var vip string
	if k := w.Project.Kubernetes; k.VIP {
		vip = k.Endpoint.Host
	}
	return &apply.Target{
		Name: n.Name, Role: n.Role.Name, Address: net.JoinHostPort(host, "22"), HostKey: r.HostKey,
		Kubernetes: n.Role.Kubernetes, Master: n.Role.Master, Masters: masters, VIP: vip,
		Payload: n.Role.Payload, Software: software, Wanted: nodestate.Of(r.Config),
		CertificateLifetime: w.Project.PKI.CertificateLifetime, Redactor: redact.New(n.Values),
	}
}
