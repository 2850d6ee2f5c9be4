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
		p, err := planRestore(masters, c.states, snapshot, time.Time{})
		if err != nil || p.First != c.first || p.Resumed != c.resumed || len(p.Joining) != 2 {
			t.Errorf("%s: %+v, %v", name, p, err)
		}
	}
}

func TestRestoreFollowsTheRunningEtcd(t *testing.T) {
	plan := func(state restoreState, version string) (*RestorePlan, error) {
		snapshot := &Snapshot{Revision: 100, Version: version}
		return planRestore([]*cluster.Target{{Name: "m1"}}, []restoreState{state}, snapshot, time.Time{})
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
			s.Members = append(s.Members, Member{Name: string(rune('a' + i)), Healthy: state != 'd', Learner: state == 'l'})
		}
		if member, err := s.CheckRemoval("a"); (err == nil) != allowed || (member != nil) != allowed {
			t.Errorf("%s: %v, %v", members, member, err)
		}
	}
}
