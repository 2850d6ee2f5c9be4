package apply

import (
	"context"
	"maps"
	"regexp"
	"strings"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/render/kube"
)

var verifyKubeletsLine = regexp.MustCompile(`(?m)^ *- ` + regexp.QuoteMeta(kube.VerifyKubelets) + `\n`)

// planWithKubelets is newPlan, but keeps an API server from starting to verify kubelets before each has a certificate that
// passes. `kubectl logs` and `exec` would fail for the others.
func (c *Client) planWithKubelets(ctx context.Context, conn *cluster.Conn, t *cluster.Target, node observed) *Plan {
	path := ControlPlaneManifest("kube-apiserver")
	has, wanted := node.files[path].text, t.Wanted[path]
	if has == "" || verifyKubeletsLine.MatchString(has) || !verifyKubeletsLine.MatchString(wanted.Text) {
		return c.newPlan(t, node)
	}
	answer, err := conn.Request(ctx, script("kubelets.sh"), nil, "unverified")
	obstacle := "not yet: " + lists.Names(strings.Fields(string(answer)))
	if err != nil {
		obstacle = "cannot ask them: " + cluster.Reason(err)
	} else if len(answer) == 0 {
		return c.newPlan(t, node)
	}
	held := *t
	held.Wanted = maps.Clone(t.Wanted)
	held.Wanted[path] = wanted.With(verifyKubeletsLine.ReplaceAllString(wanted.Text, ""))
	p := c.newPlan(&held, node)
	p.AwaitsKubelets = true
	p.Notes = append(p.Notes,
		"apply has its API server verify the kubelets only once they all serve the cluster's certificates ("+obstacle+")")
	return p
}
