package secrets

import (
	"fmt"
	"slices"
	"strings"
)

// reissues are the certificates that were reissued for one reason. They share a notice.
type reissues struct {
	notice  int    // its index in Store.Notices
	first   string // what it says of the first certificate
	more    int
	holders []string // those of the further certificates, up to one more than are named
}

const namedHolders = 4

func (s *Store) noteReissue(name, holder, reason string) {
	r := s.reissues[reason]
	if r == nil {
		s.noticef("reissued the %s certificate of %s: %s", name, holder, reason)
		if s.reissues == nil {
			s.reissues = map[string]*reissues{}
		}
		s.reissues[reason] = &reissues{notice: len(s.Notices) - 1, first: s.Notices[len(s.Notices)-1]}
		return
	}
	r.more++
	if len(r.holders) <= namedHolders && !slices.Contains(r.holders, holder) {
		r.holders = append(r.holders, holder)
	}
	holders := strings.Join(r.holders, ", ")
	if len(r.holders) > namedHolders {
		holders = strings.Join(r.holders[:namedHolders], ", ") + " and others"
	}
	s.Notices[r.notice] = fmt.Sprintf("%s; likewise %d more, of %s", r.first, r.more, holders)
}
