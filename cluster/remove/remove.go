// Package remove takes a node out of a running cluster: out of Kubernetes, and out of etcd.
//
// This package is for imgforge's own commands, and may change in any release.
package remove

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/apply"
	"github.com/imgforge/imgforge/cluster/drain"
	"github.com/imgforge/imgforge/cluster/etcd"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/kubeclient"
)

//go:embed node.sh
var steps string

var script = apply.HandOverScript + steps

// Plan is what it takes to remove one node. Each step is left out once it is done, so an interrupted removal goes on
// when it is planned again.
type Plan struct {
	Node string `json:"node"`
	// Registered is whether Kubernetes has the Node, and Down whether its kubelet has stopped reporting.
	Registered bool `json:"registered"`
	Down       bool `json:"down"`
	Pods       int  `json:"pods"`
	// LostPods have no controller, so nothing makes them again.
	LostPods []string     `json:"lostPods"`
	Member   *etcd.Member `json:"member,omitempty"`
	// Unreachable says why imgforge cannot log in to the node. It is empty if it can.
	Unreachable string `json:"unreachable,omitempty"`

	login  cluster.Login
	api    *kubeclient.Client
	target *cluster.Target
	vip    string
	etcd   *etcd.Status
}

func refuse(hint, format string, args ...any) error {
	return diag.Errorf(diag.Pos{}, "remove-refused", format, args...).WithHint("%s", hint).Err()
}

// Staying returns the masters other than a node. It refuses to leave none.
func Staying(masters []*cluster.Target, node string) ([]*cluster.Target, error) {
	staying := slices.DeleteFunc(slices.Clone(masters), func(t *cluster.Target) bool { return t.Name == node })
	if len(staying) == 0 {
		return nil, refuse("add another master first", "%s is the only listed master, so the cluster would end with it", node)
	}
	return staying, nil
}

// NewPlan asks the staying masters and the node, and changes nothing. The node needs only a name. With a host key,
// imgforge also logs in to stop it: at its Address if it has one, and else where Kubernetes last saw it.
func NewPlan(
	ctx context.Context, login cluster.Login, api *kubeclient.Client, staying []*cluster.Target, node *cluster.Target,
) (p *Plan, err error) {
	p = &Plan{Node: node.Name, LostPods: []string{}, login: login, api: api, target: node, vip: staying[0].VIP}
	if p.etcd, err = etcd.Inspect(ctx, login, staying); err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(node.Address) // empty if it is not known
	if p.Member, err = p.etcd.CheckRemoval(node.Name, host); err != nil {
		return nil, err
	}
	address, err := p.readKubernetes(ctx)
	if err != nil {
		return nil, err
	}
	isEndpoint := staying[0].Endpoint != "" && slices.Contains([]string{host, address, node.Name}, staying[0].Endpoint)
	if isEndpoint && p.Member != nil && p.Member.Healthy {
		return nil, refuse("move kubernetes.endpoint to a VIP or a load balancer first, and apply that to every node",
			"%s is the cluster's endpoint, so the other nodes would lose the API", node.Name)
	}
	if node.HostKey == "" {
		p.Unreachable = "the project has no host key for it"
		if !p.Registered && p.Member == nil {
			return nil, diag.Errorf(diag.Pos{}, "unknown-node", "neither the cluster nor the project has a node %q", node.Name).
				WithHint("`kubectl get nodes` lists the names").Err()
		}
	} else {
		node.Address = cmp.Or(node.Address, net.JoinHostPort(cmp.Or(address, node.Name), "22"))
		if _, err := login.Request(ctx, node, script, "ping"); err != nil {
			p.Unreachable = err.Error()
		}
	}
	if p.Member != nil && p.Member.Healthy && p.Unreachable != "" {
		return nil, refuse("give its --address, or switch it off first",
			"%s is a running master, and would keep serving as it cannot be stopped: %s", node.Name, p.Unreachable)
	}
	return p, ctx.Err()
}

// readKubernetes fills in what the API knows of the node, and returns the node's address.
func (p *Plan) readKubernetes(ctx context.Context) (address string, err error) {
	node, err := p.api.Node(ctx, p.Node)
	if kubeclient.HasStatus(err, http.StatusNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	pods, err := drain.Pods(ctx, p.api, p.Node)
	p.Registered, p.Down, p.Pods = true, drain.IsDown(node), len(pods)
	p.LostPods = append(p.LostPods, drain.Unmanaged(pods)...)
	for _, a := range node.Status.Addresses {
		if a.Type == corev1.NodeInternalIP {
			address = cmp.Or(address, a.Address)
		}
	}
	return address, err
}

// Steps returns the plan in words.
func (p *Plan) Steps() (steps []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			steps = append(steps, diag.Printable(fmt.Sprintf(format, args...)))
		}
	}
	add(p.Registered && !p.Down, "Evict its pods (%d), as their disruption budgets allow.", p.Pods)
	add(p.Down, "Start its pods (%d) elsewhere without stopping them, as it is down. Make sure that it is off.", p.Pods)
	add(len(p.LostPods) > 0, "Lose the pods that no controller makes again: %s.", strings.Join(p.LostPods, ", "))
	add(p.Unreachable == "", "Stop Kubernetes on it, also for later boots. Its disks stay as they are.")
	add(p.Unreachable != "", "Leave the machine as it is (%s). Keep it off, or it registers again.", p.Unreachable)
	add(p.Member != nil, "Remove its etcd member, which leaves %d.", len(p.etcd.Members)-1)
	add(p.Registered, "Delete its Node.")
	return steps
}

// Run carries the plan out. The drain may take up to timeout.
func (p *Plan) Run(ctx context.Context, timeout time.Duration, progress func(string)) error {
	if p.Registered {
		err := drain.Drain(ctx, p.api, p.Node, timeout, progress)
		if err != nil && !errors.Is(err, drain.ErrNodeDown) {
			return fmt.Errorf("drain %s, which stays cordoned: %w", p.Node, err)
		}
	}
	if err := p.leave(ctx, progress); err != nil {
		return fmt.Errorf("%v; the removal is unfinished, so run the same command again", p.target.Wrap("remove", err))
	}
	return nil
}

func (p *Plan) leave(ctx context.Context, progress func(string)) error {
	onNode := func(request string, args ...string) (err error) {
		if p.Unreachable == "" {
			progress(strings.ReplaceAll(request, "_", " "))
			_, err = p.login.Request(ctx, p.target, script, request, args...)
		}
		return err
	}
	if p.Member != nil && p.Unreachable == "" {
		if err := p.etcd.HandOver(ctx, p.login, p.target); err != nil {
			return err
		}
	}
	if err := onNode("stop_serving", p.vip); err != nil {
		return err
	}
	if p.Member != nil {
		progress("leave etcd")
		if err := p.etcd.Remove(ctx, p.login, *p.Member); err != nil {
			return err
		}
	}
	if err := onNode("stay_out"); err != nil {
		return err
	}
	progress("delete the Node")
	return cluster.Await(ctx, time.Minute, func(ctx context.Context) error {
		_, err := p.api.Do(ctx, http.MethodDelete, "/api/v1/nodes/"+url.PathEscape(p.Node), nil)
		if kubeclient.HasStatus(err, http.StatusNotFound) {
			return nil
		}
		return err
	})
}
