// Package check finds what would fail when a node boots. Package model
// describes the node; the rules here and in the subpackages judge it.
package check

import (
	"time"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/check/model"
)

// Checker runs rules over nodes, parsing once the files that they share. It is not safe for concurrent use.
type Checker struct {
	rules   []model.Rule
	project *profiles.Project
	now     time.Time
	builder *model.Builder
}

// New returns a Checker for the nodes of a project, or with nil for files on stock Fedora CoreOS.
func New(p *profiles.Project, now time.Time, rules []model.Rule) *Checker {
	return &Checker{rules, p, now, model.NewBuilder()}
}

// Node returns the findings for one node, before any is waived.
func (c *Checker) Node(spec *profiles.Node, system *model.System, config *ignition.Config) []model.Finding {
	n := &model.Node{Project: c.project, Spec: spec, Now: c.now, System: system, Config: config}
	c.builder.Complete(n)
	for _, rule := range c.rules {
		rule(n)
	}
	return n.Findings
}
