// Package rotate replaces an authority or a key of a running cluster.
//
// A rotation is a row of phases. Each is first stored in the project's secrets, then applied to the nodes, and then followed
// by its work in the cluster. All of that can be repeated, so an interrupted rotation goes on by repeating the stored phase.
//
// This package is for imgforge's own commands, and may change in any release.
package rotate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/apply"
	"github.com/imgforge/imgforge/cluster/etcd"
	"github.com/imgforge/imgforge/cluster/rollout"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/kube"
)

// Options say what to rotate, and how.
type Options struct {
	Subject secrets.Subject
	// Until, if set, is the phase after which the rotation pauses.
	Until secrets.Phase
	// Force goes on although pods or unlisted nodes may still depend on the old key.
	Force  bool
	DryRun bool
	// Parallel is how many workers, or workloads, are changed at a time.
	Parallel int
	Client   *apply.Client
	// WithProject loads the project for one call. Between the calls, other commands may use it.
	WithProject func(func(*render.Workspace) error) error
	// SetAddresses puts the user's addresses into the targets.
	SetAddresses func(*profiles.Project, []*cluster.Target) error
	Say          func(line string)
}

// Plan is a rotation that has been checked, and after Run its result.
type Plan struct {
	Subject secrets.Subject `json:"subject"`
	// Resumed is set if an earlier run has begun the rotation.
	Resumed bool `json:"resumed"`
	// Phases are those that this run goes through.
	Phases []secrets.Phase `json:"phases"`
	Nodes  []string        `json:"nodes"`
	// Notes say what the rotation does to this cluster's pods and machines.
	Notes []string `json:"notes"`
	// Finished is set once the old key is gone, and Proofs say what has shown that.
	Finished bool      `json:"finished"`
	Proofs   []string  `json:"proofs"`
	Warnings diag.List `json:"findings"`

	o                Options
	begun            bool // the store has the rotation
	rotation         secrets.Rotation
	targets, masters []*cluster.Target
	api              *kubeclient.Client
}

func refusef(hint, format string, args ...any) error {
	return diag.Errorf(diag.Pos{}, "rotation", format, args...).WithHint("%s", hint).Err()
}

// NewPlan checks the project and the cluster, and stores nothing.
func NewPlan(ctx context.Context, o Options) (*Plan, error) {
	p := &Plan{Subject: o.Subject, Notes: []string{}, Proofs: []string{}, Warnings: diag.List{}, o: o}
	err := p.withProject(func(w *render.Workspace) error {
		if err := checkFlags(w.Project, o.Subject); err != nil {
			return err
		}
		if err := p.findRotation(ctx, w); err != nil {
			return err
		}
		return p.render(ctx, w, true)
	})
	if err != nil {
		return nil, err
	}
	if err := p.choosePhases(); err != nil {
		return nil, err
	}
	p.Nodes = lists.Map(p.targets, func(t *cluster.Target) string { return t.Name })
	defer p.connect()()
	if _, err := p.planNodes(ctx); err != nil {
		return nil, err
	}
	if err := p.checkEtcd(ctx); err != nil {
		return nil, err
	}
	return p, p.note(ctx)
}

func (p *Plan) withProject(work func(*render.Workspace) error) error {
	return p.o.WithProject(func(w *render.Workspace) error {
		w.ExpectRotation(p.Subject)
		return work(w)
	})
}

func (p *Plan) findRotation(ctx context.Context, w *render.Workspace) error {
	if len(w.Project.Masters) == 0 {
		return refusef("list the cluster's masters under `nodes`", "the project lists no master")
	}
	var requests []secrets.Request
	for _, master := range w.Project.Masters {
		requests = append(requests, w.Cluster.Requests(master)...)
	}
	return w.WithSecrets(ctx, func(store *secrets.Store) (err error) {
		p.Resumed = store.Rotations.Current != nil
		p.begun = p.Resumed
		p.rotation, err = store.NewRotation(p.Subject, requests)
		return err
	})
}

// render makes the targets: the nodes that the rotation concerns, as the store has them now.
func (p *Plan) render(ctx context.Context, w *render.Workspace, dryRun bool) (err error) {
	nodes := lists.Filter(w.Project.Nodes, func(n *profiles.Node) bool { return kube.Concerns(p.Subject, n) })
	p.targets, err = cluster.Targets(ctx, w, nodes, dryRun)
	if err != nil {
		return err
	}
	p.masters = lists.Filter(p.targets, func(t *cluster.Target) bool { return t.Master })
	return p.o.SetAddresses(w.Project, p.targets)
}

func (p *Plan) choosePhases() error {
	all := p.Subject.Phases()
	p.Phases = all[slices.Index(all, p.rotation.Phase):]
	if p.o.Until == "" {
		return nil
	}
	last := slices.Index(p.Phases, p.o.Until)
	if last < 0 {
		return refusef("leave --until out", "the rotation is past the phase %s, in %s", p.o.Until, p.rotation.Phase)
	}
	p.Phases = p.Phases[:last+1]
	return nil
}

// connect makes a client of the API. It keeps a master's credentials, so a new one is needed whenever those change.
func (p *Plan) connect() (done func()) {
	p.api, done = p.o.Client.Login.API(p.masters)
	p.o.Client.API = p.api
	return done
}

// planNodes reads every node. It refuses one that would get more than the rotation, or less.
func (p *Plan) planNodes(ctx context.Context) (rollout.Rollout, error) {
	nodes, err := rollout.Plan(ctx, p.o.Client, p.targets, !p.o.DryRun)
	if err != nil {
		if ctx.Err() == nil {
			err = fmt.Errorf("%w\nA rotation needs every listed node: power it on, or take it out with `imgforge remove`", err)
		}
		return nil, err
	}
	if err := nodes.Refusals().Err(); err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if len(n.Held) > 0 {
			return nil, refusef("run `imgforge upgrade` first", "%s is due for an upgrade", n.Node)
		}
		for _, change := range n.Changes {
			if !p.mayChange(change.Name) {
				return nil, refusef("run `imgforge apply --all` first",
					"%s differs from the project in more than its keys, as in %s", n.Node, change.Name)
			}
		}
	}
	return nodes, nil
}

// mayChange reports whether a change to a node's file is one of keys. Before the first phase, a change to a static pod or
// to the built-in API objects is the user's.
func (p *Plan) mayChange(path string) bool {
	if p.begun {
		return kube.Rotates(path)
	}
	return path == kube.ObjectIndex || kube.FromStore(path) && path != kube.BuiltInObjects
}

// checkEtcd refuses to begin with a member that is down, and to go on with one that is not listed and so would be cut off.
func (p *Plan) checkEtcd(ctx context.Context) error {
	status, err := etcd.Inspect(ctx, p.o.Client.Login, p.masters)
	if err != nil || status.Healthy() {
		return err
	}
	if p.Resumed && !slices.ContainsFunc(status.Members, func(m etcd.Member) bool { return !m.Listed }) {
		return nil // a member may be restarting, and each node checks the quorum before it changes
	}
	return refusef("`imgforge etcd members` says what is wrong", "etcd's members are not exactly the listed masters, all healthy")
}

// checkFlags refuses a cluster in which the user's flags name other files than those that the rotation changes.
func checkFlags(project *profiles.Project, subject secrets.Subject) error {
	f := project.Kubernetes.File
	var problems diag.List
	check := func(component profiles.ComponentFile, names ...string) {
		for _, name := range names {
			if flag, set := component.ExtraArgs[name]; set {
				problems.Add(diag.Errorf(flag.Pos, "rotation", "with the flag %s, imgforge cannot rotate %s", name, subject).
					WithHint("remove the flag and apply that, or rotate what it names yourself"))
			}
		}
	}
	switch subject {
	case ca:
		check(f.APIServer.ComponentFile, "client-ca-file", "tls-cert-file")
		check(f.ControllerManager, "root-ca-file", "cluster-signing-cert-file", "cluster-signing-key-file")
	case etcdCA:
		check(f.APIServer.ComponentFile, "etcd-cafile", "etcd-certfile")
		check(f.Etcd.ComponentFile, "trusted-ca-file", "peer-trusted-ca-file", "cert-file", "peer-cert-file")
	case frontProxyCA:
		check(f.APIServer.ComponentFile, "requestheader-client-ca-file", "proxy-client-cert-file")
	case secrets.ServiceAccount:
		check(f.APIServer.ComponentFile, "service-account-key-file", "service-account-signing-key-file")
		check(f.ControllerManager, "service-account-private-key-file")
	case secrets.Encryption:
		check(f.APIServer.ComponentFile, "encryption-provider-config", "etcd-prefix", "etcd-servers-overrides")
	}
	return problems.Err()
}

// some joins the first few of a list's items.
func some(items []string) string {
	const most = 8
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
