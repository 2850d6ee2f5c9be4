package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/internal/diag"
)

// Master is a master that cluster.yaml lists.
type Master struct{ Name, PeerURL string }

// Member is a member of etcd.
type Member struct {
	// Name is that of its master. One that has never started and is not listed goes by its peer URL.
	Name    string `json:"name"`
	ID      uint64 `json:"id,string"`
	PeerURL string `json:"peerURL"`
	Learner bool   `json:"learner"`
	Healthy bool   `json:"healthy"`
	Listed  bool   `json:"listed"`

	clientURL string
}

// parseMembers reads etcd's answer to /v3/cluster/member/list.
func parseMembers(answer []byte, listed []Master) (members []Member, err error) {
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

// MasterState is what a listed master has of etcd.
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

	target  *Target
	members []Member
}

// Survey is etcd as the listed masters see it.
type Survey struct {
	// Members is empty if no master has a quorum.
	Members []Member       `json:"members"`
	Masters []MasterReport `json:"masters"`
}

// in returns the masters that are in a state.
func (s *Survey) in(state MasterState) []MasterReport {
	return slices.DeleteFunc(slices.Clone(s.Masters), func(m MasterReport) bool { return m.State != state })
}

// VIPHolders returns the masters that have the virtual address. There are several if they cannot hear each other's VRRP.
func (s *Survey) VIPHolders() (names []string) {
	for _, m := range s.Masters {
		if m.HoldsVIP {
			names = append(names, m.Name)
		}
	}
	return names
}

// Survey asks every master about etcd, and changes nothing.
func (c *Client) Survey(ctx context.Context, masters []*Target) (*Survey, error) {
	s := &Survey{Members: []Member{}, Masters: make([]MasterReport, len(masters))}
	var group sync.WaitGroup
	for i, t := range masters {
		group.Go(func() { s.Masters[i] = c.report(ctx, t) })
	}
	group.Wait()
	if quorum := s.in(InQuorum); len(quorum) > 0 {
		s.Members = quorum[0].members
		for i, m := range s.Members {
			_, err := c.ask(ctx, quorum[0].target, "healthy", m.clientURL)
			if err != nil && !errors.As(err, new(refusal)) {
				return nil, about(quorum[0].target, "ask", err)
			}
			s.Members[i].Healthy = err == nil
		}
	}
	return s, ctx.Err()
}

func (c *Client) report(ctx context.Context, t *Target) MasterReport {
	r := MasterReport{Name: t.Name, State: Unreachable, target: t}
	answer, err := c.ask(ctx, t, "members")
	state, rest, _ := strings.Cut(strings.TrimSpace(string(answer)), " ")
	switch {
	case err != nil:
	case MasterState(state) == InQuorum:
		r.members, err = parseMembers([]byte(rest), t.Masters)
	default:
		r.Detail = diag.Printable(rest)
	}
	if err == nil && t.VIP != "" {
		answer, err = c.ask(ctx, t, "holds", t.VIP)
		r.HoldsVIP = len(answer) > 0
	}
	if err != nil {
		r.Detail = err.Error()
		return r
	}
	r.State = MasterState(state)
	return r
}

// ask logs in for one request.
func (c *Client) ask(ctx context.Context, t *Target, words ...string) ([]byte, error) {
	conn, err := c.dial(ctx, t)
	if err != nil {
		return nil, err
	}
	defer conn.close()
	return conn.request(ctx, nil, words...)
}

// noteUnlistedMembers speaks of etcd's members that cluster.yaml has dropped, as they still count towards its quorum.
func (p *Plan) noteUnlistedMembers() {
	members, _ := parseMembers([]byte(p.node.one("etcd-members")), p.target.Masters) // a node without etcd has none
	for _, m := range members {
		if !m.Listed {
			const note = "etcd has the member %s, which is not listed; if it is gone for good, run `imgforge etcd forget %[1]s`"
			p.Notes = append(p.Notes, fmt.Sprintf(note, m.Name))
		}
	}
}
