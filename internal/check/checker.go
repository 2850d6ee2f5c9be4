// Package check finds what would fail when a node boots. Package model
// describes the node; the rules here and in the subpackages judge it.
package check

import (
	"time"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/check/model"
	"github.com/imgforge/imgforge/internal/project"
)

// Checker runs rules over nodes, doing once what they share. It is not safe for concurrent use.
type Checker struct {
	rules   []model.Rule
	project *project.Project
	now     time.Time
	builder *model.Builder
	shared  map[any][]model.Finding // what the Shared rules found, by the node's shape
}

// New returns a Checker for the nodes of a project, or with nil for files on stock Fedora CoreOS.
func New(p *project.Project, now time.Time, rules []model.Rule) *Checker {
	return &Checker{rules, p, now, model.NewBuilder(), map[any][]model.Finding{}}
}

// Node returns the findings for one node, before any is waived.
func (c *Checker) Node(spec *project.Node, system *model.System, config *butane.Config) []model.Finding {
	n := &model.Node{Project: c.project, Spec: spec, Now: c.now, System: system, Config: config}
	shape := c.builder.Complete(n)
	if _, known := c.shared[shape]; !known {
		for _, rule := range c.rules {
			if rule.Shared {
				rule.Check(n)
			}
		}
		c.shared[shape], n.Findings = n.Findings, nil
	}
	for _, rule := range c.rules {
		if !rule.Shared {
			rule.Check(n)
		}
	}
	return append(n.Findings, c.shared[shape]...)
}
