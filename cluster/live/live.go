// Package live reports what a project's running nodes have, and what is wrong with them. It changes nothing.
//
// This package is for imgforge's own commands, and may change in any release.
package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/etcd"
)

// Report is the state of the chosen nodes.
type Report struct {
	Nodes []*Node `json:"nodes"`
	// Etcd is nil if no chosen node runs Kubernetes, or if a master failed while it was asked.
	Etcd *etcd.Status `json:"etcd,omitempty"`
	// Problems are those of the cluster as a whole.
	Problems []string `json:"problems"`
}

// Healthy reports whether neither the cluster nor any node has a problem.
func (r *Report) Healthy() bool {
	return len(r.Problems) == 0 && !slices.ContainsFunc(r.Nodes, func(n *Node) bool { return len(n.Problems) > 0 })
}

// Inspect reads the chosen nodes, and asks the masters about etcd and about which nodes are Ready.
// What cannot be read is a problem in the report, so Inspect fails only if ctx ends.
func Inspect(ctx context.Context, login cluster.Login, chosen, masters []*cluster.Target, now time.Time) (*Report, error) {
	r := &Report{Problems: []string{}}
	var group sync.WaitGroup
	group.Go(func() {
		r.Nodes = cluster.ReadEach(chosen, func(t *cluster.Target) *Node { return readNode(ctx, login, t, now) })
	})
	if !slices.ContainsFunc(chosen, func(t *cluster.Target) bool { return t.Kubernetes }) {
		group.Wait()
		return r, ctx.Err()
	}
	var err error
	if r.Etcd, err = etcd.Inspect(ctx, login, masters); err != nil {
		r.Problems = append(r.Problems, "cannot ask about etcd: "+cluster.Reason(err))
	}
	api, disconnect := login.API(r.Reachable(masters))
	defer disconnect()
	registered, err := api.Nodes(ctx)
	group.Wait()
	if err != nil {
		r.Problems = append(r.Problems, "no node is known to be Ready: "+cluster.Reason(err))
	} else {
		r.addReadiness(registered)
	}
	if r.Etcd != nil {
		r.addEtcd()
	}
	return r, ctx.Err()
}

// Reachable leaves out the masters that did not answer about etcd, so that nothing waits for them a second time.
func (r *Report) Reachable(masters []*cluster.Target) []*cluster.Target {
	return slices.DeleteFunc(slices.Clone(masters), func(t *cluster.Target) bool {
		silent := func(m etcd.MasterReport) bool { return m.Name == t.Name && m.State == etcd.Unreachable }
		return r.Etcd != nil && slices.ContainsFunc(r.Etcd.Masters, silent)
	})
}

func (r *Report) addReadiness(registered []corev1.Node) {
	byName := map[string]*corev1.Node{}
	for i := range registered {
		byName[registered[i].Name] = &registered[i]
	}
	for _, n := range r.Nodes {
		object := byName[n.Name]
		switch {
		case !n.target.Kubernetes:
		case object == nil:
			n.Ready = Unregistered
			n.problemf("it is not registered with the cluster")
		default:
			n.addConditions(object)
		}
	}
}

func (n *Node) addConditions(object *corev1.Node) {
	n.Ready, n.Cordoned = NotReady, object.Spec.Unschedulable
	reason := "its kubelet has reported nothing yet"
	for _, c := range object.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
			n.Ready = Ready
		} else if c.Type == corev1.NodeReady {
			reason = c.Message
		} else if c.Status == corev1.ConditionTrue && strings.HasSuffix(string(c.Type), "Pressure") {
			n.problemf("it has %s", c.Type)
		}
	}
	if n.Ready == NotReady {
		n.problemf("it is not Ready: %s", reason)
	}
}

func (r *Report) addEtcd() {
	for _, n := range r.Nodes {
		if n.target.Master {
			n.addMember(r.Etcd)
		}
	}
	for _, m := range r.Etcd.Members {
		if !m.Listed {
			r.Problems = append(r.Problems, fmt.Sprintf("etcd has the member %s, which cluster.yaml does not list", m.Name))
		}
	}
	if holders := r.Etcd.VIPHolders(); len(holders) > 1 {
		r.Problems = append(r.Problems, strings.Join(holders, ", ")+" all hold the virtual address")
	}
}

// addMember prefers what the quorum says of a master, which is known even if the master's sshd is down.
func (n *Node) addMember(s *etcd.Status) {
	own := s.Masters[slices.IndexFunc(s.Masters, func(m etcd.MasterReport) bool { return m.Name == n.Name })]
	i := slices.IndexFunc(s.Members, func(m etcd.Member) bool { return m.Name == n.Name })
	switch {
	case len(s.Members) == 0 && own.State == etcd.Unreachable:
		n.problemf("nothing is known of its etcd")
		return
	case len(s.Members) == 0:
		n.Etcd = string(own.State)
	case i < 0:
		n.Etcd = "not-a-member"
	case s.Members[i].Learner:
		n.Etcd = "joining"
	case !s.Members[i].Healthy:
		n.Etcd = "unhealthy"
	default:
		n.Etcd = "healthy"
		return
	}
	if own.Detail == "" || own.State == etcd.Unreachable {
		n.problemf("etcd: %s", n.Etcd)
	} else {
		n.problemf("etcd: %s: %s", n.Etcd, own.Detail)
	}
}
