package journal

import (
	"net/netip"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
)

// Limits on the lines that clients can cause between two flushes.
const (
	mostAlike     = 10     // of one kind, about one machine, from one address
	mostStrangers = 3000   // kinds of event about unlisted machines
	mostGuises    = 100    // of those, from one address
	mostKeys      = 50_000 // beyond these, addresses are no longer told apart
)

// likeness is what events have in common if one can be counted with the other.
type likeness struct {
	kind           Kind
	node, stranger string
	address        netip.Addr
	reason         string
	alarm          bool
}

type tally struct {
	written, counted int
	last             time.Time
	identity         netboot.Identity
}

// floods keeps a client that asks without end from filling the disk.
type floods struct {
	tallies   map[likeness]*tally
	strangers int
	guises    map[netip.Addr]int
}

func (f *floods) find(e Event) *tally {
	key := likeness{kind: e.Kind, node: e.Node, address: e.Address, reason: e.Reason, alarm: e.Alarm}
	if e.Node == "" {
		key.stranger = e.Identity.String()
	}
	if t := f.tallies[key]; t != nil {
		return t
	}
	if f.tallies == nil {
		f.tallies, f.guises = map[likeness]*tally{}, map[netip.Addr]int{}
	}
	if e.Node == "" && f.strangers < mostStrangers && f.guises[e.Address] < mostGuises {
		f.strangers++
		f.guises[e.Address]++
	} else if e.Node == "" {
		key.stranger, e.Identity = "", netboot.Identity{}
	}
	if len(f.tallies) >= mostKeys {
		key.address = netip.Addr{}
	}
	if f.tallies[key] == nil {
		f.tallies[key] = &tally{identity: e.Identity}
	}
	return f.tallies[key]
}

// absorb counts the event if enough like it have been written, and reports whether it did.
func (f *floods) absorb(e Event) bool {
	t := f.find(e)
	if t.written < mostAlike {
		return false
	}
	t.counted, t.last = t.counted+1, e.Time
	return true
}

// note records that the event is written.
func (f *floods) note(e Event) { f.find(e).written++ }

// drain returns the counts as events, and starts afresh.
func (f *floods) drain() (counts []Event) {
	for key, t := range f.tallies {
		if t.counted > 0 {
			counts = append(counts, Event{
				Time: t.last, Kind: key.kind, Node: key.node, Identity: t.identity,
				Address: key.address, Reason: key.reason, Alarm: key.alarm, Repeats: t.counted,
			})
		}
	}
	*f = floods{}
	return counts
}
