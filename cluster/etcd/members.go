// Package etcd asks a cluster's masters about etcd, and changes its members. It reaches etcd through the masters,
// over SSH, so etcd's ports can stay closed to the operator's machine.
//
// This package is for imgforge's own commands, and may change in any release.
package etcd

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/diag"
)

// ClientScript defines the bash functions with which a master asks its etcd.
//
//go:embed client.sh
var ClientScript string

//go:embed requests.sh
var requests string

var script = ClientScript + requests

// Member is a member of etcd.
type Member struct {
	// Name is its master's name. A member that has never started has none, so an unlisted one goes by its peer URL.
	Name    string `json:"name"`
	ID      uint64 `json:"id,string"`
	PeerURL string `json:"peerURL"`
	Learner bool   `json:"learner"`
	Healthy bool   `json:"healthy"`
	Listed  bool   `json:"listed"`

	clientURL string
}

// ParseMembers reads etcd's answer to /v3/cluster/member/list.
func ParseMembers(answer []byte, listed []cluster.Master) (members []Member, err error) {
	var list struct {
		Members []struct {
			ID                   uint64 `json:"ID,string"`
			Name                 string
			PeerURLs, ClientURLs []string
			IsLearner            bool
		}
	}
	if err := json.Unmarshal(answer, &list); err != nil {
		return nil, fmt.Errorf("read etcd's members: %w", err)
	}
	for _, m := range list.Members {
		member := Member{Name: m.Name, ID: m.ID, PeerURL: cmp.Or(m.PeerURLs...),
			Learner: m.IsLearner, clientURL: cmp.Or(m.ClientURLs...)}
		for _, master := range listed {
			if master.Name == m.Name || m.Name == "" && master.PeerURL == member.PeerURL {
				member.Name, member.Listed = master.Name, true
			}
		}
		member.Name = cmp.Or(member.Name, member.PeerURL)
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return members, nil
}

// MasterState says whether a listed master has etcd's data, and whether it is part of a quorum.
type MasterState string

// The states of a master.
const (
	InQuorum    MasterState = "in-quorum"
	NoQuorum    MasterState = "no-quorum" // it has data, but its etcd is down, a learner, or without a leader
	Empty       MasterState = "empty"
	Unreachable MasterState = "unreachable"
)

// MasterReport is what one listed master says of itself.
type MasterReport struct {
	Name   string      `json:"name"`
	State  MasterState `json:"state"`
	Detail string      `json:"detail,omitempty"`
	// HoldsVIP is whether it has the masters' virtual address.
	HoldsVIP bool `json:"holdsVIP,omitempty"`

	target  *cluster.Target
	members []Member
}

// Status is etcd as the listed masters see it.
type Status struct {
	// Members is empty if no master has a quorum.
	Members []Member       `json:"members"`
	Masters []MasterReport `json:"masters"`
}

// in returns the masters that are in a state.
func (s *Status) in(state MasterState) []MasterReport {
	return slices.DeleteFunc(slices.Clone(s.Masters), func(m MasterReport) bool { return m.State != state })
}

// Healthy reports whether etcd's members are exactly the listed masters, all of them are healthy and vote,
// and at most one master holds the virtual address.
func (s *Status) Healthy() bool {
	faulty := func(m Member) bool { return m.Learner || !m.Healthy || !m.Listed }
	return len(s.Members) == len(s.Masters) && !slices.ContainsFunc(s.Members, faulty) && len(s.VIPHolders()) <= 1
}

// Faults returns a line for each master that is not in the quorum, with what it says of itself.
func (s *Status) Faults() string {
	var lines []string
	for _, m := range s.Masters {
		if m.State != InQuorum {
			lines = append(lines, fmt.Sprintf("%s: %s: %s", m.Name, m.State, m.Detail))
		}
	}
	return strings.Join(lines, "\n")
}

// VIPHolders returns the masters that have the virtual address. There are several if they cannot hear each other's VRRP.
func (s *Status) VIPHolders() []string {
	return namesOf(slices.DeleteFunc(slices.Clone(s.Masters), func(m MasterReport) bool { return !m.HoldsVIP }))
}

// Inspect asks every master about etcd, and changes nothing.
func Inspect(ctx context.Context, login cluster.Login, masters []*cluster.Target) (*Status, error) {
	s := &Status{Members: []Member{}, Masters: make([]MasterReport, len(masters))}
	var group sync.WaitGroup
	for i, t := range masters {
		group.Go(func() { s.Masters[i] = report(ctx, login, t) })
	}
	group.Wait()
	if quorum := s.in(InQuorum); len(quorum) > 0 {
		s.Members = quorum[0].members
		for i, m := range s.Members {
			_, err := login.Request(ctx, quorum[0].target, script, "healthy", m.clientURL)
			if err != nil && !errors.As(err, new(cluster.RequestError)) {
				return nil, quorum[0].target.Wrap("ask", err)
			}
			s.Members[i].Healthy = err == nil
		}
	}
	return s, ctx.Err()
}

func report(ctx context.Context, login cluster.Login, t *cluster.Target) MasterReport {
	r := MasterReport{Name: t.Name, State: Unreachable, target: t}
	answer, err := login.Request(ctx, t, script, "members")
	state, rest, _ := strings.Cut(strings.TrimSpace(string(answer)), " ")
	switch {
	case err != nil:
	case MasterState(state) == InQuorum:
		r.members, err = ParseMembers([]byte(rest), t.Masters)
	default:
		r.Detail = diag.Printable(rest)
	}
	if err == nil && t.VIP != "" {
		answer, err = login.Request(ctx, t, script, "holds", t.VIP)
		r.HoldsVIP = len(answer) > 0
	}
	if err != nil {
		r.Detail = err.Error()
		return r
	}
	r.State = MasterState(state)
	return r
}
