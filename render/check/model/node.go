// Package model describes a node as it will boot: the base OS, the role's
// layers and the merged Ignition config. Rules ask it questions, and report to it.
package model

import (
	"net/netip"
	"time"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/profiles"
)

// Rule looks for one kind of fault, or a few that are close. It runs for every node.
type Rule func(*Node)

// Finding is a finding with the paths, units and accounts that it is about, by which it can be waived.
type Finding struct {
	diag.Finding
	Subjects []string
}

// Node is one machine. Rules must not change what it holds, as nodes share most of it.
type Node struct {
	// Project and Spec are nil for a file that is checked on stock Fedora CoreOS.
	Project *profiles.Project
	Spec    *profiles.Node
	Now     time.Time
	System  *System
	Config  *ignition.Config

	// Files are what Ignition writes, its units and drop-ins too.
	Files []*File
	// Findings are what the rules have reported.
	Findings []Finding

	byPath  map[string]*File
	partial bool     // see IsPartial
	mounts  []string // where the filesystems are that may already hold files
	// These are made on first use.
	units   *unitSet
	scripts *scriptSet
}

// Report adds a finding about some subjects, the main one first.
func (n *Node) Report(f diag.Finding, subjects ...string) {
	n.Findings = append(n.Findings, Finding{f, subjects})
}

// ReportMissing reports f as far as p allows: as it is for something Absent, as
// a warning for something Unlikely, and otherwise not at all.
func (n *Node) ReportMissing(p Presence, f diag.Finding, subjects ...string) {
	if p == Unlikely {
		f.Severity = diag.Warning
	}
	if p <= Unlikely {
		n.Report(f, subjects...)
	}
}

// IsKubernetes reports whether the node has a role with Kubernetes. If so,
// Project.Kubernetes has its version, runtime and networks.
func (n *Node) IsKubernetes() bool { return n.Spec != nil && n.Spec.Role.Kubernetes }

// Addresses returns the node's fixed addresses from cluster.yaml.
func (n *Node) Addresses() []netip.Prefix {
	if n.Spec == nil {
		return nil
	}
	return n.Spec.Addresses
}

// IsPartial reports whether Ignition merges a config that it fetches, which may add anything.
func (n *Node) IsPartial() bool { return n.partial }

// Entries returns the config's entries of one kind.
func (n *Node) Entries(kind ignition.Kind) (entries []*ignition.Entry) {
	for _, e := range n.Config.Entries {
		if e.Kind() == kind {
			entries = append(entries, e)
		}
	}
	return entries
}

// Memo returns what parse makes of a file, and calls it once for each type T,
// however many nodes share the file.
func Memo[T any](f *File, parse func(*File) T) T {
	for _, known := range f.memos {
		if value, ok := known.(*T); ok {
			return *value
		}
	}
	value := parse(f)
	f.memos = append(f.memos, &value)
	return value
}
