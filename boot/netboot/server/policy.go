package server

import (
	"net/netip"
	"slices"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

// asker is who wants something of which machine. Machine is nil for an unknown one.
type asker struct {
	machine  *netboot.Machine
	listed   bool
	identity netboot.Identity
	mismatch error // how the identity contradicts the list
	address  netip.Addr
	now      time.Time
}

// decision returns a routine event about the asker.
func (a asker) decision(kind journal.Kind, reason string, alarm bool) journal.Decision {
	e := journal.Event{Time: a.now, Kind: kind, Identity: a.identity, Address: a.address, Reason: reason, Alarm: alarm}
	if a.listed {
		e.Node = a.machine.Name
	}
	return journal.Decision{Event: e, Routine: true}
}

// decideBoot says whether the asker gets its machine's script. A script holds no
// secret, but an installer erases a disk that holds no installation,
// so it needs an open window under any policy.
func (o *Options) decideBoot(a asker, state *journal.State) journal.Decision {
	leave := func(reason string) journal.Decision { return a.decision(journal.Asked, reason, false) }
	if a.machine == nil {
		return leave(netboot.ReasonUnknown)
	}
	switch record := state.Of(a.machine, a.now); {
	case a.mismatch != nil:
		return a.decision(journal.Asked, a.mismatch.Error(), true)
	case a.listed && !record.Installed.IsZero():
		return leave(netboot.ReasonInstalled)
	case !a.machine.Install && o.Policy != netboot.Always:
		return leave(netboot.ReasonLive)
	case !a.machine.Install:
	case o.Policy == netboot.Once && record.Spent():
		// Its install failed, or another took its config before it was on.
		return a.decision(journal.Asked, netboot.ReasonReleased, true)
	case !record.Open(a.now):
		return leave(netboot.ReasonClosed)
	}
	return a.decision(journal.Asked, "", false)
}

// decideRelease says whether the asker gets its machine's config.
func (o *Options) decideRelease(a asker, state *journal.State) journal.Decision {
	refuse := func(reason string, alarm bool) journal.Decision { return a.decision(journal.Refused, reason, alarm) }
	if a.machine == nil {
		return refuse(netboot.ReasonUnknown, false)
	} else if !a.listed { // a pool exists only under Always
		return a.decision(journal.Released, "", false)
	}
	record, own := state.Of(a.machine, a.now), slices.Contains(a.machine.Addresses, a.address)
	another := record.Holder.IsValid() && record.Holder != a.address
	switch {
	case a.mismatch != nil:
		return refuse(a.mismatch.Error(), true)
	case len(a.machine.Addresses) > 0 && !own && !o.AnyAddress:
		return refuse(netboot.ReasonAddress, true)
	case !record.Installed.IsZero() && record.Asked.After(record.Installed): // a reinstall lapsed as it booted
		return refuse(netboot.ReasonInstalled, false)
	case !record.Installed.IsZero():
		return refuse(netboot.ReasonInstalled, true)
	case o.Policy == netboot.Always:
		d := a.decision(journal.Released, "", another && !own)
		d.Routine = record.Holder.IsValid() // the installer's report counts only after a release
		return d
	case !a.machine.Install:
		return refuse(netboot.ReasonLive, false)
	case record.Spent() || another:
		return refuse(netboot.ReasonReleased, true)
	case !record.Open(a.now):
		return refuse(netboot.ReasonClosed, false)
	}
	return journal.Decision{Event: a.decision(journal.Released, "", false).Event}
}
