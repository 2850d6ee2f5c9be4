package etcd

import (
	"context"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/diag"
)

// ForgetPlan is a plan to go on without masters that will never come.
type ForgetPlan struct {
	// Members are removed from a running etcd.
	Members []Member `json:"members"`
	// NewCluster names the waiting masters that form an empty cluster among themselves.
	NewCluster []string `json:"newCluster"`

	names []string
	via   []MasterReport // the masters that carry the plan out
}

func cannotForget(hint, format string, args ...any) error {
	return diag.Errorf(diag.Pos{}, "etcd-forget", format, args...).WithHint("%s", hint).Err()
}

func namesOf(masters []MasterReport) (names []string) {
	for _, m := range masters {
		names = append(names, m.Name)
	}
	return names
}

// PlanForget says what it takes to go on without some masters. It plans a new, empty cluster only if newCluster is set.
func (s *Status) PlanForget(names []string, newCluster bool) (*ForgetPlan, error) {
	f := &ForgetPlan{Members: []Member{}, NewCluster: []string{}, names: names}
	named := func(m MasterReport) bool { return slices.Contains(names, m.Name) }
	for _, m := range s.Masters {
		if named(m) && m.State != Unreachable {
			return nil, cannotForget("this is for a master that will never come; switch it off first", "%s is running", m.Name)
		}
	}
	if quorum := s.in(InQuorum); len(quorum) > 0 {
		f.via = quorum[:1]
		return f, f.pickMembers(s)
	}
	if holders := namesOf(s.in(NoQuorum)); holders != nil {
		return nil, cannotForget(
			"start the other masters; if a majority is lost, see \"A lost majority\" in docs/how-to/recover-from-lost-masters.md",
			"etcd has data on %s but no quorum, so its members cannot change", strings.Join(holders, ", "))
	}
	if silent := slices.DeleteFunc(s.in(Unreachable), named); len(silent) > 0 {
		return nil, cannotForget("start it, or name it too", "%s may have etcd's data: %s", silent[0].Name, silent[0].Detail)
	}
	f.via = s.in(Empty)
	f.NewCluster = namesOf(f.via)
	switch {
	case len(f.via) == 0:
		return nil, cannotForget("power on the masters that are to stay", "no other master is running")
	case !newCluster:
		return nil, cannotForget("if there never was a cluster, or its data is lost for good, add --new-cluster",
			"no running master has etcd's data: without %s they would form a new, empty cluster", strings.Join(names, ", "))
	}
	return f, nil
}

func (f *ForgetPlan) pickMembers(s *Status) error {
	var known []string
	for _, m := range s.Members {
		known = append(known, m.Name)
		if !slices.Contains(f.names, m.Name) {
			continue
		}
		if m.Healthy {
			return cannotForget("this is for a master that will never come; switch it off first",
				"the etcd member %s is running", m.Name)
		}
		f.Members = append(f.Members, m)
	}
	for _, name := range f.names {
		listed := slices.ContainsFunc(s.Masters, func(m MasterReport) bool { return m.Name == name })
		if !listed && !slices.Contains(known, name) {
			return cannotForget("etcd's members are "+strings.Join(known, ", "),
				"%q is neither a master nor a member of etcd", name)
		}
	}
	return nil
}

// Run carries the plan out. It can be run again.
func (f *ForgetPlan) Run(ctx context.Context, login cluster.Login) error {
	for _, m := range f.Members {
		if err := removeMember(ctx, login, f.via[0].target, m); err != nil {
			return err
		}
	}
	if len(f.NewCluster) == 0 {
		return nil
	}
	for _, m := range f.via {
		if _, err := login.Request(ctx, m.target, script, "forget", f.names...); err != nil {
			return m.target.Wrap("tell", err)
		}
	}
	return nil
}
