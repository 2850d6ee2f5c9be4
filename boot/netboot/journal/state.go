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
	Cut       Kind = "cut"       // that transfer did not arrive whole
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
	// Repeats makes this a count of events that were like an earlier one.
	Repeats int `json:"repeats,omitempty"`
}

// Bounds on what clients can make a state hold.
const (
	maxStrangers = 2000
	maxAlarms    = 5
)

// State is what the events add up to.
type State struct {
	Nodes map[string]Record
	// Strangers are the unlisted machines that were seen last.
	Strangers map[string]Record
	// Until is when the window for all nodes closes.
	Until time.Time
	// releasedAs is the node whose config a MAC address, UUID or serial number last got.
	releasedAs map[string]string
}

// Record is one machine's history.
type Record struct {
	Identity netboot.Identity // a stranger's
	// Seen and Address are those of the last request for a script.
	Seen    time.Time
	Address netip.Addr
	// Waiting is why that request did not lead to a boot.
	Waiting string
	// The stages of the latest boot.
	Asked, Booting, Fetched, Installed time.Time
	// Holder was the last to be sent the config, at Released. If Cut, it has only a part.
	Holder   netip.Addr
	Released time.Time
	Cut      bool
	// Until, if set, is when this node's window closes, whatever that for all does.
	Until time.Time
	// Again is when a reinstall that was asked for, and has not begun, lapses.
	Again time.Time
	// Request names the reinstall for which its installer may erase an installation, if released before RequestUntil.
	Request      string
	RequestUntil time.Time
	// Erased is when such an installer was last released.
	Erased time.Time
	// Kept says that the installer found an installation, and left it alone.
	Kept   bool
	Alarms []Event // the latest
}

// Spent reports whether the config has been given out whole, for all that is known.
func (r Record) Spent() bool { return r.Holder.IsValid() && !r.Cut }

// Erases reports whether an installer that is released now may erase an installation.
func (r Record) Erases(now time.Time) bool { return r.Request != "" && now.Before(r.RequestUntil) }

// MayBeInstalled also counts an installer that had its config and never reported.
func (r Record) MayBeInstalled() bool { return !r.Installed.IsZero() || r.Spent() }

// Open reports whether the node's window is open. The record must come from State.Of.
func (r Record) Open(now time.Time) bool { return now.Before(r.Until) }

// Of returns a machine's record as it counts at a time: with the window that applies to it,
// with an install under a former name, and without an install that it is about to repeat.
func (s *State) Of(m *netboot.Machine, now time.Time) Record {
	r := s.Nodes[m.Name]
	if m.Install && !r.Holder.IsValid() {
		for _, name := range m.Names() {
			if former := s.Nodes[s.releasedAs[name]]; former.MayBeInstalled() && former.Released.After(r.Released) {
				r.Holder, r.Released, r.Fetched, r.Installed = former.Holder, former.Released, former.Fetched, former.Installed
			}
		}
	}
	if now.Before(r.Again) {
		r.startAgain()
	} else if r.Until.IsZero() {
		r.Until = s.Until
	}
	return r
}

func (r *Record) startAgain() {
	r.Holder, r.Cut, r.Kept, r.Until = netip.Addr{}, false, false, r.Again
	r.Released, r.Fetched, r.Installed = time.Time{}, time.Time{}, time.Time{}
}

func newState() State {
	return State{Nodes: map[string]Record{}, Strangers: map[string]Record{}, releasedAs: map[string]string{}}
}

// Clone returns a copy that later events leave alone.
func (s *State) Clone() *State {
	return &State{maps.Clone(s.Nodes), maps.Clone(s.Strangers), s.Until, maps.Clone(s.releasedAs)}
}

// apply reports whether it knows the kind of event.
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
		r := s.Strangers[e.Identity.String()]
		known = r.apply(e)
		r.Identity, r.Seen, r.Address = merged(e.Identity, r.Identity), e.Time, e.Address
		s.Strangers[e.Identity.String()] = r
		s.forgetStrangers()
	}
	return known
}

// merged keeps what a machine said in an earlier request and left out of this one.
func merged(now, before netboot.Identity) netboot.Identity {
	if now.UUID == "" && now.Serial == "" {
		now.UUID, now.Serial = before.UUID, before.Serial
	}
	return now
}

func (s *State) setWindow(e Event) {
	s.Until = e.Until
	for name, r := range s.Nodes {
		r.Until = (time.Time{})
		if e.Kind == Closed {
			r.Again, r.Request = time.Time{}, ""
		}
		s.Nodes[name] = r
	}
}

func (s *State) forgetStrangers() {
	if len(s.Strangers) <= maxStrangers {
		return
	}
	oldest := slices.SortedFunc(maps.Keys(s.Strangers),
		func(a, b string) int { return s.Strangers[a].Seen.Compare(s.Strangers[b].Seen) })
	for _, name := range oldest[:maxStrangers/10] {
		delete(s.Strangers, name)
	}
}

func (r *Record) apply(e Event) (known bool) {
	switch e.Kind {
	case Opened:
		r.Until = e.Until
	case Closed:
		r.Until, r.Again, r.Request = e.Time, time.Time{}, ""
	case Reinstall:
		// The install is kept until the next release, so that a reinstall which lapses changes nothing.
		r.Again, r.Waiting = e.Until, ""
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
		if e.Time.Before(r.Again) {
			r.startAgain()
			r.Again, r.Alarms = time.Time{}, nil
		}
		r.Holder, r.Released, r.Fetched, r.Cut, r.Waiting = e.Address, e.Time, e.Time, false, ""
	case Cut:
		if r.Holder == e.Address {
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
