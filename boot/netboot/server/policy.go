package server

import (
	"net/netip"
	"slices"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

// asker is a client that asks for a machine's script or config.
type asker struct {
	machine  *netboot.Machine // the listed machine, or else the pool; nil if there is neither
	listed   bool
	identity netboot.Identity
	mismatch error // how the identity contradicts the list
	address  netip.Addr
	now      time.Time
}

func (a asker) event(kind journal.Kind, reason string) journal.Event {
	e := journal.Event{Time: a.now, Kind: kind, Identity: a.identity, Address: a.address, Reason: reason}
	if a.listed {
		e.Node = a.machine.Name
	}
	return e
}

// routine returns a decision that no later one depends on.
func (a asker) routine(kind journal.Kind, reason string, alarm bool) journal.Decision {
	e := a.event(kind, reason)
	e.Alarm = alarm
	return journal.Decision{Event: e, Routine: true}
}

// decideBoot says whether the asker gets its machine's script. A script holds no secret, but it may start an installer,
// which erases a disk that holds no installation. Such a script therefore needs an open window under any policy.
func (o *Options) decideBoot(a asker, state *journal.State) journal.Decision {
	leave := func(reason string) journal.Decision { return a.routine(journal.Asked, reason, false) }
	if a.machine == nil {
		return leave(netboot.ReasonUnknown)
	}
	switch record := state.Of(a.machine, a.now); {
	case a.mismatch != nil:
		return a.routine(journal.Asked, a.mismatch.Error(), true)
	case a.listed && !record.Installed.IsZero():
		return leave(netboot.ReasonInstalled)
	case !a.machine.Install && o.Policy != netboot.Always:
		return leave(netboot.ReasonLive)
	case !a.machine.Install:
	case o.Policy == netboot.Once && record.Delivered():
		// Either its install failed, or someone else fetched its config before the machine was switched on.
		return a.routine(journal.Asked, netboot.ReasonReleased, true)
	case !record.Open(a.now):
		return leave(netboot.ReasonClosed)
	}
	return a.routine(journal.Asked, "", false)
}

// decideRelease says whether the asker gets its machine's config.
func (o *Options) decideRelease(a asker, state *journal.State) journal.Decision {
	refuse := func(reason string, alarm bool) journal.Decision { return a.routine(journal.Refused, reason, alarm) }
	if a.machine == nil {
		return refuse(netboot.ReasonUnknown, false)
	} else if !a.listed { // a pool exists only under Always
		return a.routine(journal.Released, "", false)
	}
	record, ownAddress := state.Of(a.machine, a.now), slices.Contains(a.machine.Addresses, a.address)
	releasedToOther := record.ReleasedTo.IsValid() && record.ReleasedTo != a.address
	switch {
	case a.mismatch != nil:
		return refuse(a.mismatch.Error(), true)
	case len(a.machine.Addresses) > 0 && !ownAddress && !o.AnyAddress:
		return refuse(netboot.ReasonAddress, true)
	case !record.Installed.IsZero() && record.Asked.After(record.Installed): // a reinstall lapsed while the machine booted
		return refuse(netboot.ReasonInstalled, false)
	case !record.Installed.IsZero():
		return refuse(netboot.ReasonInstalled, true)
	case o.Policy == netboot.Always:
		d := a.routine(journal.Released, "", releasedToOther && !ownAddress)
		// The first release must be written, as the installer's report is accepted only after one.
		d.Routine = record.ReleasedTo.IsValid()
		return d
	case !a.machine.Install:
		return refuse(netboot.ReasonLive, false)
	case record.Delivered() || releasedToOther:
		return refuse(netboot.ReasonReleased, true)
	case !record.Open(a.now):
		return refuse(netboot.ReasonClosed, false)
	}
	return journal.Decision{Event: a.event(journal.Released, "")}
}
