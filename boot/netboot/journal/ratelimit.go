package journal

import (
	"net/netip"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
)

// These limit the lines that clients can add to the journal between two flushes.
const (
	maxSimilar               = 10     // events that are written for one key
	maxUnknownKeys           = 3000   // keys that name an unlisted machine
	maxUnknownKeysPerAddress = 100    // such keys from one address
	maxKeys                  = 50_000 // keys in all; further ones leave out the address
)

// eventKey is what similar events have in common.
type eventKey struct {
	kind          Kind
	node, unknown string // the name of a listed node, or the identity of another machine
	address       netip.Addr
	reason        string
	alarm         bool
}

// eventCount counts the events that have one key.
type eventCount struct {
	written, suppressed int
	last                time.Time
	identity            netboot.Identity
}

// rateLimiter keeps a client that asks without end from filling the disk.
type rateLimiter struct {
	counts            map[eventKey]*eventCount
	unknown           int
	unknownPerAddress map[netip.Addr]int
}

// countOf returns the count that an event belongs to. Past a limit, events share a less specific key.
func (l *rateLimiter) countOf(e Event) *eventCount {
	key := eventKey{kind: e.Kind, node: e.Node, address: e.Address, reason: e.Reason, alarm: e.Alarm}
	if e.Node == "" {
		key.unknown = e.Identity.String()
	}
	if count := l.counts[key]; count != nil {
		return count
	}
	if l.counts == nil {
		l.counts, l.unknownPerAddress = map[eventKey]*eventCount{}, map[netip.Addr]int{}
	}
	if e.Node == "" && l.unknown < maxUnknownKeys && l.unknownPerAddress[e.Address] < maxUnknownKeysPerAddress {
		l.unknown++
		l.unknownPerAddress[e.Address]++
	} else if e.Node == "" {
		key.unknown, e.Identity = "", netboot.Identity{}
	}
	if len(l.counts) >= maxKeys {
		key.address = netip.Addr{}
	}
	if l.counts[key] == nil {
		l.counts[key] = &eventCount{identity: e.Identity}
	}
	return l.counts[key]
}

// suppress reports whether enough similar events have been written. If so, it counts this one.
func (l *rateLimiter) suppress(e Event) bool {
	count := l.countOf(e)
	if count.written < maxSimilar {
		return false
	}
	count.suppressed++
	count.last = e.Time
	return true
}

func (l *rateLimiter) noteWritten(e Event) { l.countOf(e).written++ }

// drain returns one event for each key that had events suppressed, and resets the limiter.
func (l *rateLimiter) drain() (events []Event) {
	for key, count := range l.counts {
		if count.suppressed > 0 {
			events = append(events, Event{
				Time: count.last, Kind: key.kind, Node: key.node, Identity: count.identity,
				Address: key.address, Reason: key.reason, Alarm: key.alarm, Repeats: count.suppressed,
			})
		}
	}
	*l = rateLimiter{}
	return events
}
