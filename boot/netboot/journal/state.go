package journal

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
)

// Kind says what happened.
type Kind string

// The kinds of event.
const (
	Opened    Kind = "opened"    // the user opened the window, for Node or for all, until Until
	Closed    Kind = "closed"    // the user closed it, for Node or for all
	Reinstall Kind = "reinstall" // the user asked for Node to start again, if it boots before Until
	Asked     Kind = "asked"     // a machine asked for its script; with a Reason, it was sent to its next boot device
	Booting   Kind = "booting"   // it began to fetch its kernel
	Released  Kind = "released"  // its config is about to be sent to Address
	Cut       Kind = "cut"       // the transfer of its config did not arrive whole
	Refused   Kind = "refused"   // its config was refused, for Reason
	Installed Kind = "installed" // its installer reported success
)

// Event is a line of the journal.
type Event struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"event"`
	// Node is empty for an unlisted machine, which Identity then describes.
	Node string `json:"node,omitempty"`
	netboot.Identity
	Address netip.Addr `json:"address,omitzero"`
	Reason  string     `json:"reason,omitempty"`
	// Alarm marks a request that may come from someone other than the machine.
	Alarm bool      `json:"alarm,omitempty"`
	Until time.Time `json:"until,omitzero"`
	// Repeats, if set, makes this line a count of suppressed events that were like an earlier one.
	Repeats int `json:"repeats,omitempty"`
}

// These limit how much memory clients can make a state take.
const (
	maxUnknown = 2000
	maxAlarms  = 5
)

// State is what the events add up to.
type State struct {
	Nodes map[string]Record
	// Unknown holds the unlisted machines that were seen most recently, by their identity.
	Unknown map[string]Record
	// Until is when the window for all nodes closes.
	Until time.Time
	// releasedAs maps a MAC address, UUID or serial number to the node whose config that machine last got.
	releasedAs map[string]string
}

// Record is one machine's history.
type Record struct {
	Identity netboot.Identity // set only for an unlisted machine
	// Seen and Address are those of the last request for a script.
	Seen    time.Time
	Address netip.Addr
	// Waiting is why that request did not lead to a boot.
	Waiting string
	// These say when the latest boot reached each stage.
	Asked, Booting, Fetched, Installed time.Time
	// ReleasedTo is the address that the config was last sent to, at the time Released. Cut says that only a part arrived.
	ReleasedTo netip.Addr
	Released   time.Time
	Cut        bool
	// Until, if set, is when this node's release window closes. It overrides the window for all nodes.
	Until time.Time
	// RestartUntil is the deadline of a reinstall that was asked for and has not begun. Until then, the node counts as not
	// installed.
	RestartUntil time.Time
	// Request identifies the reinstall for which the node's installer may erase an installation, provided that the installer
	// is released before RequestUntil.
	Request      string
	RequestUntil time.Time
	// Erased is when such an installer was last released.
	Erased time.Time
	// Kept says that the installer found an installation, and left it alone.
	Kept   bool
	Alarms []Event // the most recent ones
}

// Delivered reports whether the whole config has been given out, as far as the server knows.
func (r Record) Delivered() bool { return r.ReleasedTo.IsValid() && !r.Cut }

// Erases reports whether an installer that is released now may erase an installation.
func (r Record) Erases(now time.Time) bool { return r.Request != "" && now.Before(r.RequestUntil) }

// MayBeInstalled reports whether the installer has reported success, or had its config and never reported.
func (r Record) MayBeInstalled() bool { return !r.Installed.IsZero() || r.Delivered() }

// Open reports whether the node's window is open. The record must come from State.Of.
func (r Record) Open(now time.Time) bool { return now.Before(r.Until) }

// Of returns the record that applies to a machine at a time. Unlike the one in Nodes, it has the window for all nodes if
// the node has none of its own, it includes an install under the machine's former name, and it leaves out an install
// that the user has asked to repeat.
func (s *State) Of(m *netboot.Machine, now time.Time) Record {
	r := s.Nodes[m.Name]
	if m.Install && !r.ReleasedTo.IsValid() {
		for _, name := range m.Names() {
			if former := s.Nodes[s.releasedAs[name]]; former.MayBeInstalled() && former.Released.After(r.Released) {
				r.ReleasedTo, r.Released = former.ReleasedTo, former.Released
				r.Fetched, r.Installed = former.Fetched, former.Installed
			}
		}
	}
	if now.Before(r.RestartUntil) {
		r.restart()
	} else if r.Until.IsZero() {
		r.Until = s.Until
	}
	return r
}

func (r *Record) restart() {
	r.ReleasedTo, r.Cut, r.Kept, r.Until = netip.Addr{}, false, false, r.RestartUntil
	r.Released, r.Fetched, r.Installed = time.Time{}, time.Time{}, time.Time{}
}

func newState() State {
	return State{Nodes: map[string]Record{}, Unknown: map[string]Record{}, releasedAs: map[string]string{}}
}

// apply changes the state by an event, and reports whether it knows the event's kind.
func (s *State) apply(e Event) (known bool) {
	switch {
	case e.Repeats > 0:
		return true
	case e.Node != "":
		r := s.Nodes[e.Node]
		known = r.apply(e)
		s.Nodes[e.Node] = r
		if e.Kind == Released {
			s.releasedAs[e.Identity.String()] = e.Node
		}
	case e.Kind == Opened || e.Kind == Closed:
		s.setWindow(e)
		return true
	default:
		r := s.Unknown[e.Identity.String()]
		known = r.apply(e)
		r.Identity, r.Seen, r.Address = mergeIdentity(e.Identity, r.Identity), e.Time, e.Address
		s.Unknown[e.Identity.String()] = r
		s.forgetOldestUnknown()
	}
	return known
}

// mergeIdentity keeps what a machine said in an earlier request and left out of this one.
func mergeIdentity(now, before netboot.Identity) netboot.Identity {
	if now.UUID == "" && now.Serial == "" {
		now.UUID, now.Serial = before.UUID, before.Serial
	}
	return now
}

func (s *State) setWindow(e Event) {
	s.Until = e.Until
	for name, r := range s.Nodes {
		r.Until = time.Time{}
		if e.Kind == Closed {
			r.RestartUntil, r.Request = time.Time{}, ""
		}
		s.Nodes[name] = r
	}
}

func (s *State) forgetOldestUnknown() {
	if len(s.Unknown) <= maxUnknown {
		return
	}
	oldest := slices.SortedFunc(maps.Keys(s.Unknown),
		func(a, b string) int { return s.Unknown[a].Seen.Compare(s.Unknown[b].Seen) })
	for _, name := range oldest[:maxUnknown/10] {
		delete(s.Unknown, name)
	}
}

func (r *Record) apply(e Event) (known bool) {
	switch e.Kind {
	case Opened:
		r.Until = e.Until
	case Closed:
		r.Until, r.RestartUntil, r.Request = e.Time, time.Time{}, ""
	case Reinstall:
		// The record keeps the install until the config is released again, so that a reinstall which lapses changes nothing.
		r.RestartUntil, r.Waiting = e.Until, ""
		r.Request, r.RequestUntil = e.Time.UTC().Format(time.RFC3339Nano), e.Until
		if e.Reason == netboot.ReasonUnlessInstalled {
			r.Request = ""
		}
		r.Seen, r.Asked, r.Booting = time.Time{}, time.Time{}, time.Time{}
	case Asked:
		r.Seen, r.Address, r.Waiting = e.Time, e.Address, e.Reason
		if e.Reason == "" {
			r.Asked, r.Booting, r.Fetched = e.Time, time.Time{}, time.Time{}
		}
	case Booting:
		r.Booting = e.Time
	case Released:
		if r.Erases(e.Time) {
			r.Erased = e.Time
		}
		if e.Time.Before(r.RestartUntil) {
			r.restart()
			r.RestartUntil, r.Alarms = time.Time{}, nil
		}
		r.ReleasedTo, r.Released, r.Fetched, r.Cut, r.Waiting = e.Address, e.Time, e.Time, false, ""
	case Cut:
		if r.ReleasedTo == e.Address {
			r.Cut, r.Fetched = true, time.Time{}
		}
	case Refused:
		if !e.Alarm {
			r.Waiting = e.Reason
		}
	case Installed:
		r.Installed, r.Kept, r.Request = e.Time, e.Reason == netboot.ReasonKept, ""
	default:
		return false
	}
	if e.Alarm {
		r.Alarms = append(slices.Clone(r.Alarms[max(len(r.Alarms)+1-maxAlarms, 0):]), e)
	}
	return true
}
