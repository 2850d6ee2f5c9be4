package etcd

import (
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/cluster"
)

func TestRestoreStartsOnAMasterThatHasADatabase(t *testing.T) {
	masters := []*cluster.Target{{Name: "m1"}, {Name: "m2"}, {Name: "m3"}}
	snapshot := &Snapshot{SHA256: "ours", Revision: 100, Version: "3.6.0"}
	data := restoreState{HasData: true}
	for name, c := range map[string]struct {
		states  []restoreState
		first   string
		resumed bool
	}{
		"all blank":             {[]restoreState{{}, {}, {}}, "m1", false},
		"one survivor":          {[]restoreState{{}, {}, data}, "m3", false},
		"cut before the swap":   {[]restoreState{data, {Staged: "ours"}, data}, "m2", false},
		"cut after the swap":    {[]restoreState{data, {Staged: "ours", Swapped: true}, data}, "m2", true},
		"after another restore": {[]restoreState{data, {Staged: "other", Swapped: true}, data}, "m2", false},
	} {
		for i := range c.states {
			c.states[i].Masters = []string{"m1", "m2", "m3"}
		}
		p, err := planRestore(masters, c.states, RestoreOptions{Snapshot: snapshot})
		if err != nil || p.First != c.first || p.Resumed != c.resumed || len(p.Joining) != 2 {
			t.Errorf("%s: %+v, %v", name, p, err)
		}
	}
}

func TestRestoreFollowsTheRunningEtcd(t *testing.T) {
	plan := func(state restoreState, version string) (*RestorePlan, error) {
		snapshot := &Snapshot{Revision: 100, Version: version}
		return planRestore([]*cluster.Target{{Name: "m1"}}, []restoreState{state}, RestoreOptions{Snapshot: snapshot})
	}
	if p, _ := plan(restoreState{Revision: 3 * revisionBump}, "3.6.0"); 100+p.bump != 4*revisionBump || p.tool != "etcdutl" {
		t.Errorf("after earlier restores, the plan is %+v", p)
	}
	old := restoreState{Image: "mirror.example.com:5000/etcd:3.5.21-0"}
	if p, _ := plan(old, "3.5.0"); p.tool != "etcdctl" || p.bump != revisionBump {
		t.Errorf("for etcd 3.5, the plan is %+v", p)
	}
	if _, err := plan(old, "3.6.0"); err == nil || !strings.Contains(err.Error(), "m1 runs the older 3.5") {
		t.Errorf("for a snapshot of a later etcd: %v", err)
	}
}

func TestRemovalKeepsTheQuorum(t *testing.T) {
	// A letter is a member: healthy, down, or a learner. The first is removed.
	for members, allowed := range map[string]bool{
		"hhh": true, "dhh": true, "hh": true, "hdh": false, "hhhdd": false, "dhhhd": true, "hhl": true, "hl": false,
	} {
		s := &Status{Masters: []MasterReport{{State: InQuorum}}}
		for i, state := range members {
			s.Members = append(s.Members,
				Member{ID: uint64(i), Name: string(rune('a' + i)), Healthy: state != 'd', Learner: state == 'l'})
		}
		if member, err := s.CheckRemoval("a", ""); (err == nil) != allowed || (member != nil) != allowed {
			t.Errorf("%s: %v, %v", members, member, err)
		}
	}
}

func TestALearnerThatNeverStartedIsFoundByItsAddress(t *testing.T) {
	s := &Status{Masters: []MasterReport{{State: InQuorum}}, Members: []Member{
		{ID: 1, Name: "m1", Healthy: true}, {ID: 2, Name: "https://192.0.2.14:2380", Learner: true},
	}}
	if member, err := s.CheckRemoval("m4", "192.0.2.14"); member == nil || member.ID != 2 {
		t.Errorf("%v, %v", member, err)
	}
}

func TestRestoreRefusesWhatCouldLoseWrites(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	listed := []cluster.Master{{Name: "m1", PeerURL: "one"}, {Name: "m2", PeerURL: "two"}}
	masters := []*cluster.Target{{Name: "m1", Masters: listed}, {Name: "m2", Masters: listed}}
	joiner := restoreState{Masters: []string{"m1", "m2"}, RunningPeers: []string{"one", "two"}}
	finished := restoreState{Staged: "ours", StagedAt: now, Swapped: true, Finished: true}
	for _, c := range []struct {
		first, second restoreState
		again         bool
		want          string
	}{
		{finished, joiner, false, "restored already"},
		{restoreState{Staged: "ours", StagedAt: now.AddDate(0, 0, -2), Swapped: true}, joiner, false, "restored already"},
		{finished, joiner, true, ""},
		{restoreState{}, restoreState{Masters: []string{"m2"}}, false, "does not list m1"},
		{restoreState{Rotations: "encryption 3\n"}, joiner, false, "m1 has keys from a rotation"},
		{restoreState{RunningPeers: []string{"three"}}, joiner, false, "runs at three"},
	} {
		o := RestoreOptions{Snapshot: &Snapshot{SHA256: "ours"}, Again: c.again, Now: now}
		p, err := planRestore(masters, []restoreState{c.first, c.second}, o)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if err == nil && (p.Resumed || p.bump != now.Unix()*revisionsPerSecond) {
			t.Errorf("the plan is %+v", p)
		}
	}
}
