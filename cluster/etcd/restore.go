package etcd

import (
	"context"
	_ "embed"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
)

//go:embed restore.sh
var restoreSteps string

var restoreScript = ClientScript + restoreSteps

// A restore raises etcd's revision above any that a client has seen. Otherwise controllers would take their caches for
// newer than the restored data, and keep them. A stopped etcd cannot say what that revision was, so it also goes by
// the clock, at a rate that no cluster's writes reach.
const (
	revisionBump       = 1_000_000_000
	revisionsPerSecond = 1_000_000
)

// resumeWithin is how long after its start an unfinished restore is taken for the one that the user means to finish.
const resumeWithin = 24 * time.Hour

// RestoreOptions say what to restore.
type RestoreOptions struct {
	Snapshot *Snapshot
	// Again restores the snapshot even if the last restore was of the same one.
	Again bool
	Now   time.Time
}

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
	// Keys, if set, is a master's state. Every master gets its encryption keys before its API server starts.
	Keys nodestate.State `json:"-"`

	first, masters []*cluster.Target
	joining        []*cluster.Target
	states         []restoreState // of the masters
	tool           string
	bump           int64
}

// restoreState is what restore.sh says of one master.
type restoreState struct {
	Image        string
	HasData      bool
	Masters      []string // the names in its config
	RunningPeers []string
	Revision     int64  `json:",string"` // zero if its etcd does not answer
	Rotations    string // its kube.RotationsFile

	Staged   string // the checksum of the snapshot of the last restore that began on this master
	StagedAt time.Time
	Swapped  bool // whether that snapshot has become the master's data
	Finished bool
}

func cannotRestore(hint, format string, args ...any) error {
	return diag.Errorf(diag.Pos{}, "etcd-restore", format, args...).WithHint("%s", hint).Err()
}

// PlanRestore asks every master, and changes nothing. All must answer: one that came back later with its former data
// could form a second cluster.
func PlanRestore(ctx context.Context, login cluster.Login, masters []*cluster.Target, o RestoreOptions) (*RestorePlan, error) {
	states := make([]restoreState, len(masters))
	for i, t := range masters {
		answer, err := login.Request(ctx, t, restoreScript, "restore_state")
		if err == nil {
			err = json.Unmarshal(answer, &states[i])
		}
		if err != nil {
			return nil,
				cannotRestore("power it on, with its disk or a blank one; or keep it off, and take it out of cluster.yaml",
					"a restore needs every listed master, and %s: %v", t.Name, err)
		}
	}
	return planRestore(masters, states, o)
}

func planRestore(masters []*cluster.Target, states []restoreState, o RestoreOptions) (*RestorePlan, error) {
	// The first master keeps a database all the time, which stops the others from forming an empty cluster.
	first := slices.IndexFunc(states, func(s restoreState) bool { return s.Staged != "" })
	if first < 0 {
		first = max(0, slices.IndexFunc(states, func(s restoreState) bool { return s.HasData }))
	}
	snapshot, last := o.Snapshot, states[first]
	p := &RestorePlan{
		Snapshot: snapshot, First: masters[first].Name, Joining: []string{},
		Resumed: last.Swapped && last.Staged == snapshot.SHA256 && !o.Again,
		Aside:   "before-restore-" + o.Now.UTC().Format("20060102T150405Z"),
		masters: masters, states: states, first: masters[first : first+1], tool: "etcdutl",
		bump: max(revisionBump, o.Now.Unix()*revisionsPerSecond-snapshot.Revision),
	}
	if p.Resumed && (last.Finished || o.Now.Sub(last.StagedAt) > resumeWithin) {
		return nil, cannotRestore("to undo all that was written since, pass --again",
			"this snapshot was restored already, at %s", last.StagedAt.Format(time.RFC3339))
	}
	for i, t := range masters {
		if err := p.checkPeers(t, states[i]); err != nil {
			return nil, err
		}
		if kube.CompareRotations(states[i].Rotations, t.Wanted[kube.RotationsFile].Text) < 0 {
			return nil, cannotRestore("bring secrets/ up to date; if the newer copy is lost, reinstall the masters from this one",
				"%s has keys from a rotation or a restore that secrets/ lacks", t.Name)
		}
		p.bump = max(p.bump, states[i].Revision-snapshot.Revision+revisionBump)
		if i != first {
			p.Joining, p.joining = append(p.Joining, t.Name), append(p.joining, t)
		}
	}
	runs := etcdMinor(last.Image)
	if runs != 0 && etcdMinor(":"+snapshot.Version) > runs {
		return nil, badSnapshot(snapshot.File, "bring the masters to that version first",
			"the snapshot is of etcd %s, and %s runs the older 3.%d", snapshot.Version, p.First, runs)
	}
	if runs == 5 { // Kubernetes' images of 3.5 lack etcdutl
		p.tool = "etcdctl"
	}
	return p, nil
}

// checkPeers refuses a master through which a second cluster could come about.
func (p *RestorePlan) checkPeers(t *cluster.Target, state restoreState) error {
	if t.Name != p.First && !slices.Contains(state.Masters, p.First) {
		return cannotRestore("run `imgforge apply --no-wait --node "+t.Name+"` first",
			"the config on %s does not list %s, so it would form an empty cluster and not join", t.Name, p.First)
	}
	for _, url := range state.RunningPeers {
		if !slices.ContainsFunc(t.Masters, func(m cluster.Master) bool { return m.PeerURL == url }) {
			return cannotRestore("list that master, or switch it off for good",
				"an etcd member that cluster.yaml does not list runs at %s, and would go on as a second cluster", url)
		}
	}
	return nil
}

var versionInTag = regexp.MustCompile(`:v?3\.(\d+)\.[^/]*$`)

// etcdMinor returns the minor version in an image's tag, or zero.
func etcdMinor(image string) (minor int) {
	if match := versionInTag.FindStringSubmatch(image); match != nil {
		minor, _ = strconv.Atoi(match[1]) // the pattern allows only digits
	}
	return minor
}
