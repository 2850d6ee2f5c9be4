package rotate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/rollout"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
)

// renewKubelets has each listed kubelet give up the certificates that the old CA has signed. It would not do so by itself.
func (p *Plan) renewKubelets(ctx context.Context) error {
	p.o.Say("renewing the kubelets' certificates")
	isMaster := func(t *cluster.Target) bool { return t.Master }
	return rollout.InOrder(p.targets, isMaster, p.o.Parallel, func(t *cluster.Target) error {
		if err := p.renewKubelet(ctx, t); err != nil {
			return t.Wrap("renew the kubelet's certificates on", err)
		}
		return nil
	})
}

func (p *Plan) renewKubelet(ctx context.Context, t *cluster.Target) error {
	conn, err := p.o.Client.Dial(ctx, t)
	if err != nil {
		return err
	}
	defer conn.Close()
	isSignedBy := func(kind string, key secrets.Key) (bool, error) {
		text, err := conn.Request(ctx, script, nil, "kubelet_certificate", kind)
		signer := certificatesIn(key.Public)[0]
		return slices.ContainsFunc(certificatesIn(string(text)),
			func(c *x509.Certificate) bool { return c.CheckSignatureFrom(signer) == nil }), err
	}
	var stale []string
	for _, kind := range []string{"client", "server"} {
		if old, err := isSignedBy(kind, p.rotation.Old); err != nil {
			return err
		} else if old {
			stale = append(stale, kind)
		}
	}
	if _, err := conn.Request(ctx, script, nil, "renew_kubelet", stale...); err != nil {
		return err
	}
	return cluster.Await(ctx, p.o.Client.Timeout, func(ctx context.Context) error {
		for _, kind := range stale {
			if renewed, err := isSignedBy(kind, p.rotation.New); !renewed {
				return errors.Join(fmt.Errorf("it has no %s certificate of the new CA yet; see `kubectl get csr`", kind), err)
			}
		}
		return nil
	})
}

func namesOf(nodes []corev1.Node) []string {
	return lists.Ranges(lists.Map(nodes, func(n corev1.Node) string { return n.Name }))
}

func (p *Plan) targetOf(node corev1.Node) (*cluster.Target, bool) {
	return lists.Find(p.targets, func(t *cluster.Target) bool { return t.Name == node.Name })
}

func (p *Plan) isListed(node corev1.Node) bool {
	_, listed := p.targetOf(node)
	return listed
}

// unlistedNodes returns the nodes that imgforge cannot log in to, such as a pool's.
func (p *Plan) unlistedNodes(ctx context.Context) ([]corev1.Node, error) {
	nodes, err := list[corev1.Node](ctx, p.api, "/api/v1/nodes", "")
	return lists.Filter(nodes, func(n corev1.Node) bool { return !p.isListed(n) }), err
}

// kubeletAccepts reports whether a node's kubelet takes a client certificate of an authority.
func (p *Plan) kubeletAccepts(ctx context.Context, node corev1.Node, key secrets.Key) (bool, error) {
	address, found := lists.Find(node.Status.Addresses,
		func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	if !found {
		return false, errors.New("it has no address")
	}
	from, listed := p.targetOf(node)
	if !listed {
		from = p.masters[0]
	}
	port := strconv.Itoa(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port))
	// The kubelet's own certificate may be self-signed. It gets no secret: the trial certificate's user has no rights.
	t := trial{from: from, address: net.JoinHostPort(address.Address, port), path: "/healthz",
		config: &tls.Config{InsecureSkipVerify: true}, acceptedAs: []int{http.StatusOK, http.StatusForbidden}}
	if err := t.present(key, trialUser); err != nil {
		return false, err
	}
	return t.run(ctx, p.o.Client.Login)
}

// nodesWhere asks about several nodes at a time.
func nodesWhere(nodes []corev1.Node, holds func(corev1.Node) bool) (found []corev1.Node) {
	answers := make([]bool, len(nodes))
	var group errgroup.Group
	group.SetLimit(8) // sshd drops some logins once ten are under way
	for i, n := range nodes {
		group.Go(func() error {
			answers[i] = holds(n)
			return nil
		})
	}
	_ = group.Wait() // no call returns an error
	for i, n := range nodes {
		if answers[i] {
			found = append(found, n)
		}
	}
	return found
}

// checkUnlistedNodes refuses to go on while a machine that imgforge cannot reach may depend on the old CA. Its kubelet has a
// certificate of the new one if it has joined since, and it shows by itself whether it trusts that.
func (p *Plan) checkUnlistedNodes(ctx context.Context) error {
	nodes, err := p.unlistedNodes(ctx)
	if err != nil {
		return err
	}
	stale := nodesWhere(nodes, func(n corev1.Node) bool {
		if p.predates(n.CreationTimestamp.Time) {
			return true
		}
		accepts, _ := p.kubeletAccepts(ctx, n, p.rotation.New) // one that does not answer is stale
		return !accepts
	})
	if len(stale) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	return p.refuseUnlessForced("run `imgforge render`; then drain each, delete its Node, and install it from the new config "+
		"with an empty /var; then run the command again",
		"these nodes are not in cluster.yaml, and the next phase would cut them off: %s", some(namesOf(stale)))
}

func (p *Plan) proveKubeletsRefuse(ctx context.Context) error {
	p.o.Say("proving that the kubelets refuse the old CA")
	nodes, err := list[corev1.Node](ctx, p.api, "/api/v1/nodes", "")
	if err != nil {
		return err
	}
	failing := nodesWhere(nodes, func(n corev1.Node) bool {
		timeout := p.o.Client.Timeout
		if !p.isListed(n) {
			timeout = 0
		}
		return cluster.Await(ctx, timeout, func(ctx context.Context) error {
			return onlyNew(p.rotation, func(key secrets.Key) (bool, error) { return p.kubeletAccepts(ctx, n, key) })
		}) != nil
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	listed := lists.Filter(failing, p.isListed)
	if len(listed) > 0 {
		err = p.refuseUnlessForced("look at its clientCAFile, and at whether it listens on its node's address",
			"the kubelet accepts the old CA, or cannot be asked, on %s", some(namesOf(listed)))
	}
	if unlisted := lists.Filter(failing, func(n corev1.Node) bool { return !p.isListed(n) }); len(unlisted) > 0 {
		p.Warnings.Add(diag.Warnf(diag.Pos{}, "rotation",
			"these nodes are not in cluster.yaml, so their kubelets may still accept the old CA: %s", some(namesOf(unlisted))).
			WithHint("run `imgforge render`, and boot them from that config"))
	}
	p.provef("The kubelets of %d of %d nodes accept the new CA and refuse the old.", len(nodes)-len(failing), len(nodes))
	return err
}
