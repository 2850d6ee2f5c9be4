// Package diff compares two states of a node, and says what each change takes.
package diff

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/imgforge/imgforge/internal/nodestate"
	"github.com/imgforge/imgforge/internal/redact"
)

// Cost is what it takes for a change to have its effect on a running node.
type Cost string

// The costs.
const (
	Nothing   Cost = "nothing"
	Restart   Cost = "restart"
	Reboot    Cost = "reboot"
	Reinstall Cost = "reinstall"
)

var costs = []Cost{Nothing, Restart, Reboot, Reinstall}

// Action is what happens to a node or to something on it.
type Action string

// The actions.
const (
	Added   Action = "added"
	Removed Action = "removed"
	Changed Action = "changed"
)

func actionOf(was, is bool) Action {
	switch {
	case !was:
		return Added
	case !is:
		return Removed
	}
	return Changed
}

// Change is one difference. What it exports as JSON holds no secret.
type Change struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Action Action `json:"action"`
	Effect
	From string `json:"from,omitempty"` // a version, or a mode and an owner
	To   string `json:"to,omitempty"`
	Diff string `json:"diff,omitempty"` // the hunks of a unified diff
	// Secret is set if the change is all in what is hidden.
	Secret bool `json:"secret,omitempty"`

	Before, After nodestate.Item `json:"-"`
}

// Total returns the highest cost among changes.
func Total(changes []Change) Cost {
	highest := 0
	for _, c := range changes {
		highest = max(highest, slices.Index(costs, c.Cost))
	}
	return costs[highest]
}

// Between returns the changes from one state of a node to another.
// If the node has drifted from a recorded state, which may be nil, going back
// to that never takes a reinstall.
func Between(before, after, recorded nodestate.State) (changes []Change) {
	var node *effects
	for _, key := range nodestate.Keys(before, after) {
		old, was := before[key]
		item, is := after[key]
		if was && is && old.Same(item) {
			continue
		}
		c := Change{Action: actionOf(was, is), Before: old, After: item}
		c.Kind, c.Name = string(c.Item().Kind), c.Item().Name
		if c.Item().Kind == nodestate.KernelArgument {
			c.Name = redact.Text(c.Name)
		}
		if node == nil {
			node = newEffects(before, after)
		}
		c.Effect = node.of(c, is && recorded[key].Same(item))
		c.describe()
		changes = append(changes, c)
	}
	return changes
}

// Item returns what is new, or else what is removed.
func (c Change) Item() nodestate.Item {
	if c.Action == Removed {
		return c.Before
	}
	return c.After
}

func (c *Change) describe() {
	if from, to := attributes(c.Before), attributes(c.After); c.Action == Changed && from != to {
		c.From, c.To = from, to
	}
	if c.Before.Digest == c.After.Digest {
		return
	}
	// What is private on one side is not shown on the other.
	old, item := c.Before, c.After
	if c.Action == Changed && old.Kind == item.Kind {
		old.Mode &= item.Mode
		item.Mode = old.Mode
	}
	from, to := redact.Item(old), redact.Item(item)
	c.Secret = from == to && from != ""
	if lines := strings.SplitN(udiff.Unified("", "", from, to), "\n", 3); len(lines) == 3 {
		c.Diff = lines[2]
	}
}

func attributes(i nodestate.Item) string {
	if i.Owner == "" {
		return string(i.Kind)
	}
	return fmt.Sprintf("%s %04o %s", i.Kind, i.Mode, i.Owner)
}
