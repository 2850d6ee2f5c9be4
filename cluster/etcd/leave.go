package etcd

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/diag"
)

// CheckRemoval returns a node's member, or nil if there is none. One that has never started has no name, and is
// found by the node's host. It refuses if etcd has no quorum now, or would
// have none without that member.
func (s *Status) CheckRemoval(name, host string) (*Member, error) {
	refuse := func(hint, format string, args ...any) (*Member, error) {
		return nil, diag.Errorf(diag.Pos{}, "remove-refused", format, args...).WithHint("%s", hint).Err()
	}
	if len(s.in(InQuorum)) == 0 {
		return refuse("start the masters; if a majority is lost, see docs/how-to/recover-from-lost-masters.md",
			"none of the masters that would stay is in a quorum of etcd: %s", strings.ReplaceAll(s.Faults(), "\n", "; "))
	}
	i := slices.IndexFunc(s.Members, func(m Member) bool {
		return m.Name == name || m.Name == "https://"+net.JoinHostPort(host, "2380")
	})
	if i < 0 {
		return nil, nil
	}
	var voters int
	var down []string
	for _, m := range s.Members {
		if m.ID != s.Members[i].ID && !m.Learner {
			voters++
			if !m.Healthy {
				down = append(down, m.Name)
			}
		}
	}
	if voters-len(down) <= voters/2 {
		return refuse("mend or remove the members that are down first",
			"without %s, etcd would have no quorum: of the %d members that stay, %s is not healthy",
			name, voters, strings.Join(down, ", "))
	}
	return &s.Members[i], nil
}

// HandOver moves etcd's leadership from a master, if it leads, to another healthy member. An election would
// otherwise hold up writes when that master stops.
func (s *Status) HandOver(ctx context.Context, login cluster.Login, master *cluster.Target) error {
	var successors []string
	for _, m := range s.Members {
		if m.Name != master.Name && m.Healthy && !m.Learner {
			successors = append(successors, strconv.FormatUint(m.ID, 10))
		}
	}
	if successors == nil {
		return nil
	}
	_, err := login.Request(ctx, master, script, "hand_over", successors...)
	return err
}

// Remove takes a member out of etcd. It tries for a while, as etcd refuses in the first seconds after any member has
// connected.
func (s *Status) Remove(ctx context.Context, login cluster.Login, m Member) error {
	return removeMember(ctx, login, s.in(InQuorum)[0].target, m)
}

func removeMember(ctx context.Context, login cluster.Login, via *cluster.Target, m Member) error {
	err := cluster.Await(ctx, 30*time.Second, func(ctx context.Context) error {
		_, err := login.Request(ctx, via, script, "remove_member", strconv.FormatUint(m.ID, 10))
		return err
	})
	if err != nil {
		return fmt.Errorf("remove %s from etcd: %w", m.Name, err)
	}
	return nil
}
