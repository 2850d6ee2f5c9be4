// Package status reports how far each machine has come in its network boot, from the journal and the cluster's API.
//
// This package is for imgforge's own commands, and may change in any release.
package status

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/boot/netboot/journal"
)

// Stage is how far a machine has come.
type Stage string

// The stages.
const (
	NotSeen   Stage = "not seen"
	Asked     Stage = "asked"
	Booting   Stage = "booting"
	Fetched   Stage = "config fetched"
	Installed Stage = "installed"
	Ready     Stage = "Ready"
)

// Stages are in order.
var Stages = []Stage{NotSeen, Asked, Booting, Fetched, Installed, Ready}

// Report is the result of `imgforge status`.
type Report struct {
	Cluster string    `json:"cluster"`
	Time    time.Time `json:"time"`
	// OpenUntil is when the window for all nodes closes, if it is open.
	OpenUntil time.Time `json:"openUntil,omitzero"`
	Nodes     []Machine `json:"nodes"`
	Unknown   []Machine `json:"unknown"`
	// APIError is why the cluster could not say which nodes are Ready.
	APIError string `json:"apiError,omitempty"`
}

// Machine is one machine's progress.
type Machine struct {
	Name string `json:"name,omitempty"`
	Role string `json:"role,omitempty"`
	Boot string `json:"boot,omitempty"` // install or live
	netboot.Identity
	Address string    `json:"address,omitempty"`
	Stage   Stage     `json:"stage"`
	Since   time.Time `json:"since,omitzero"`
	// Stages holds each one that the latest boot has reached.
	Stages    map[Stage]time.Time `json:"stages"`
	OpenUntil time.Time           `json:"openUntil,omitzero"`
	Note      string              `json:"note,omitempty"`
	Alarms    []journal.Event     `json:"alarms,omitempty"`
}

// New returns the report on a site's machines. The site need not have their configs.
func New(site *netboot.Site, state *journal.State, api Readiness, now time.Time) Report {
	report := Report{Cluster: site.Cluster, Time: now, Nodes: []Machine{}, Unknown: []Machine{}, APIError: api.Error}
	if state.Until.After(now) {
		report.OpenUntil = state.Until
	}
	for _, listed := range site.Machines {
		record := state.Of(listed, now)
		m := progress(record, api.since(listed.Name, record.Released))
		m.describe(listed, record)
		if listed.Install && record.Open(now) {
			m.OpenUntil = record.Until
			before := "a network boot before " + When(record.RestartUntil)
			if record.Waiting == netboot.ReasonClosed {
				m.Note = "asked while the window was closed: restart it"
			} else if now.Before(record.RestartUntil) && !record.Erases(now) {
				m.Note = before + " installs it, unless its disk holds an installation"
			} else if now.Before(record.RestartUntil) {
				m.Note = before + " reinstalls it"
			}
		}
		report.Nodes = append(report.Nodes, m)
	}
	for _, name := range slices.Sorted(maps.Keys(state.Unknown)) {
		record := state.Unknown[name]
		if listed, _ := site.Find(record.Identity); listed == nil && name != "" {
			m := progress(record, api.since(api.names[record.ReleasedTo], record.Released))
			m.Identity, m.Name = record.Identity, api.names[record.ReleasedTo]
			report.Unknown = append(report.Unknown, m)
		}
	}
	return report
}

func progress(r journal.Record, ready time.Time) Machine {
	m := Machine{Stage: NotSeen, Stages: map[Stage]time.Time{}, Alarms: r.Alarms}
	if address := cmp.Or(r.ReleasedTo, r.Address); address != (netip.Addr{}) {
		m.Address = address.String()
	}
	for i, at := range []time.Time{cmp.Or(r.Asked, r.Seen), r.Booting, r.Fetched, r.Installed, ready} {
		if !at.IsZero() {
			m.Stage, m.Since = Stages[i+1], at
			m.Stages[m.Stage] = at
		}
	}
	return m
}

func (m *Machine) describe(listed *netboot.Machine, r journal.Record) {
	m.Name, m.Role, m.Boot, m.UUID, m.Serial = listed.Name, listed.Role, "live", listed.UUID, listed.Serial
	if listed.Install {
		m.Boot = "install"
	}
	if len(listed.MACs) > 0 {
		m.MAC = listed.MACs[0]
	}
	switch {
	case !listed.Identifiable():
		m.Note = "has no mac, uuid or serial"
	case r.Waiting == netboot.ReasonInstalled:
		m.Note = "sent to its disk at " + When(r.Seen)
	case r.Waiting != "":
		m.Note = netboot.Advice(r.Waiting, m.Name)
	case r.Kept:
		m.Note = netboot.Advice(netboot.ReasonKept, m.Name)
	case r.Cut:
		m.Note = "the transfer of its config was cut"
	}
}

// Count returns how many listed nodes are at a stage.
func (r Report) Count(stage Stage) (count int) {
	for _, m := range r.Nodes {
		if m.Stage == stage {
			count++
		}
	}
	return count
}

// WindowText says in a sentence whether the release window is open.
func (r Report) WindowText() string {
	if !r.OpenUntil.IsZero() {
		return "The release window is open until " + When(r.OpenUntil) + "."
	}
	open := slices.DeleteFunc(slices.Clone(r.Nodes), func(m Machine) bool { return m.OpenUntil.IsZero() })
	switch len(open) {
	case 0:
		return "The release window is closed."
	case 1:
		return fmt.Sprintf("The release window is open for %s until %s.", open[0].Name, When(open[0].OpenUntil))
	}
	return fmt.Sprintf("The release window is open for %d nodes.", len(open))
}

// Alarms describes the requests that may have come from someone other than the node.
func (r Report) Alarms() (lines []string) {
	for _, m := range r.Nodes {
		for _, e := range m.Alarms {
			outcome := "was refused (" + e.Reason + ")"
			if e.Kind == journal.Released {
				outcome = "GOT ITS CONFIG, which another address had before"
			}
			lines = append(lines, fmt.Sprintf("Second asker for %s at %s: %s %s.", m.Name, When(e.Time), e.Address, outcome))
		}
	}
	return lines
}

// When formats a time for people, and the zero time as nothing.
func When(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST")
}
