package etcd

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/diag"
)

//go:embed restore.sh
var restoreSteps string

var restoreScript = ClientScript + restoreSteps

// revisionBump is added to the highest revision that a client may have seen. Without it, controllers would take
// their caches for newer than the restored data, and keep them.
const revisionBump = 1_000_000_000

// RestorePlan is a plan to replace all of etcd's data with a snapshot. One master starts from the snapshot as a
// cluster of one, and the others join it as they would with new disks.
type RestorePlan struct {
	Snapshot *Snapshot `json:"snapshot"`
	First    string    `json:"first"`
	Joining  []string  `json:"joining"`
	// Resumed is set if an interrupted restore has put this snapshot in place, so that only the start is left.
	Resumed bool `json:"resumed"`
	// Aside names the folder, beside etcd's data on each master, to which the former data moves.
	Aside string `json:"aside"`

	first, masters []*cluster.Target
	joining        []*cluster.Target
	tool           string
	bump           int64
}

// restoreState is what restore.sh says of one master.
type restoreState struct {
	Image    string
	HasData  bool
	Staged   string // the checksum of the snapshot of an unfinished restore
	Swapped  bool   // whether that snapshot has become the master's data
	Revision int64  // zero if its etcd does not answer
}

// PlanRestore asks every master, and changes nothing. All must answer: one that came back later with its former data
// could form a second cluster.
func PlanRestore(
	ctx context.Context, login cluster.Login, masters []*cluster.Target, snapshot *Snapshot, now time.Time,
) (*RestorePlan, error) {
	states := make([]restoreState, len(masters))
	for i, t := range masters {
		answer, err := login.Request(ctx, t, restoreScript, "restore_state")
		if err == nil {
			err = json.Unmarshal(answer, &states[i])
		}
		if err != nil {
			return nil, diag.Errorf(diag.Pos{}, "etcd-restore", "a restore needs every listed master, and %s: %v", t.Name, err).
				WithHint("power it on, with its disk or a blank one; or keep it off for good, and take it out of cluster.yaml").
				Err()
		}
	}
	return planRestore(masters, states, snapshot, now)
}

func planRestore(masters []*cluster.Target, states []restoreState, snapshot *Snapshot, now time.Time) (*RestorePlan, error) {
	// The first master keeps a database all the time, which stops the others from forming an empty cluster.
	first := slices.IndexFunc(states, func(s restoreState) bool { return s.Staged != "" })
	if first < 0 {
		first = max(0, slices.IndexFunc(states, func(s restoreState) bool { return s.HasData }))
	}
	p := &RestorePlan{
		Snapshot: snapshot, First: masters[first].Name, Joining: []string{},
		Resumed: states[first].Swapped && states[first].Staged == snapshot.SHA256,
		Aside:   "before-restore-" + now.UTC().Format("20060102T150405Z"),
		masters: masters, first: masters[first : first+1], tool: "etcdutl", bump: revisionBump,
	}
	for i, t := range masters {
		p.bump = max(p.bump, states[i].Revision-snapshot.Revision+revisionBump)
		if i != first {
			p.Joining, p.joining = append(p.Joining, t.Name), append(p.joining, t)
		}
	}
	runs := etcdMinor(states[first].Image)
	if runs != 0 && etcdMinor(":"+snapshot.Version) > runs {
		return nil, badSnapshot(snapshot.File, "bring the masters to that version first",
			"the snapshot is of etcd %s, and %s runs the older 3.%d", snapshot.Version, p.First, runs)
	}
	if runs == 5 { // Kubernetes' images of 3.5 lack etcdutl
		p.tool = "etcdctl"
	}
	return p, nil
}

var versionInTag = regexp.MustCompile(`:v?3\.(\d+)\.[^/]*$`)

// etcdMinor returns the minor version in an image's tag, or zero.
func etcdMinor(image string) (minor int) {
	if match := versionInTag.FindStringSubmatch(image); match != nil {
		minor, _ = strconv.Atoi(match[1]) // the pattern allows only digits
	}
	return minor
}

// Run carries the plan out, and waits up to timeout for the cluster. After an interruption, plan and run again.
func (p *RestorePlan) Run(ctx context.Context, login cluster.Login, timeout time.Duration, progress func(string)) error {
	step := func(on []*cluster.Target, name string, args ...string) error {
		var group errgroup.Group
		for _, t := range on {
			group.Go(func() error {
				if err := login.Stream(ctx, t, restoreScript, nil, io.Discard, name, args...); err != nil {
					return t.Wrap("restore", err)
				}
				return nil
			})
		}
		return group.Wait()
	}
	if !p.Resumed {
		progress("unpacking the snapshot on " + p.First)
		if err := p.stage(ctx, login); err != nil {
			return fmt.Errorf("%w; nothing was stopped", p.first[0].Wrap("unpack the snapshot on", err))
		}
	}
	for _, phase := range []struct {
		says string
		done bool
		run  func() error
	}{
		{"stopping the control plane", p.Resumed, func() error { return step(p.masters, "stop") }},
		{"setting the former data aside", p.Resumed, func() error { return step(p.joining, "set_aside", p.Aside) }},
		{"putting the snapshot in place", p.Resumed, func() error { return step(p.first, "swap", p.Aside) }},
		{"starting the control plane", false, func() error { return step(p.masters, "start") }},
		{"waiting for etcd and the API servers", false, func() error { return p.await(ctx, login, timeout) }},
		{"cleaning up", false, func() error { return step(p.first, "finish") }},
	} {
		if phase.done {
			continue
		}
		progress(phase.says)
		if err := phase.run(); err != nil {
			return fmt.Errorf("%v; the restore is unfinished, so run the same command again", err)
		}
	}
	return nil
}

func (p *RestorePlan) stage(ctx context.Context, login cluster.Login) error {
	file, err := os.Open(p.Snapshot.File)
	if err != nil {
		return err
	}
	defer file.Close()
	return login.Stream(ctx, p.first[0], restoreScript, file, io.Discard, "stage",
		p.Snapshot.SHA256, strconv.FormatInt(p.Snapshot.Size, 10), p.tool, strconv.FormatInt(p.bump, 10))
}

func (p *RestorePlan) await(ctx context.Context, login cluster.Login, timeout time.Duration) error {
	return cluster.Await(ctx, timeout, func(ctx context.Context) error {
		status, err := Inspect(ctx, login, p.masters)
		if err != nil {
			return err
		}
		if len(status.in(InQuorum)) < len(p.masters) || !status.Healthy() {
			return errors.New("etcd is not whole yet:\n" + status.Faults())
		}
		for _, t := range p.masters {
			if err := login.APIServerReady(ctx, t); err != nil {
				return err
			}
		}
		return nil
	})
}

// RestartKubelets has nodes drop what they have cached from before a restore. It returns an error for each node that
// it could not reach. Such a node catches up by itself, as the raised revision ends its watches.
func RestartKubelets(ctx context.Context, login cluster.Login, nodes []*cluster.Target) []error {
	failures := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(16)
	for i, t := range nodes {
		group.Go(func() error {
			_, failures[i] = login.Request(ctx, t, restoreScript, "restart_kubelet")
			return nil
		})
	}
	return slices.DeleteFunc(append(failures, group.Wait()), func(err error) bool { return err == nil })
}
