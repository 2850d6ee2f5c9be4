package diff

import (
	"maps"
	"strings"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/kube"
	"github.com/imgforge/imgforge/internal/nodestate"
	"github.com/imgforge/imgforge/internal/redact"
)

// Render is one side of a node's comparison.
type Render struct {
	Config   *butane.Config // nil if this side lacks the node
	Software Software       // nil if unknown
	// Throwaway is set if the config's secrets are not the project's.
	Throwaway bool
}

// Node is how one node differs.
type Node struct {
	Name    string   `json:"name"`
	Action  Action   `json:"action"`
	Cost    Cost     `json:"cost"`
	Changes []Change `json:"changes"` // none for a node that is added or removed
}

// Comparer compares renders. The zero value is ready.
type Comparer struct{ reviewer redact.Reviewer }

// Node returns how a node differs, if it does.
func (c *Comparer) Node(name string, before, after Render) (Node, bool) {
	n := Node{name, actionOf(before.Config != nil, after.Config != nil), Nothing, []Change{}}
	if n.Action != Changed {
		if n.Action == Added {
			n.Cost = Reinstall
		}
		return n, true
	}
	if before.Software != nil && after.Software != nil {
		n.Changes = append(n.Changes, softwareChanges(before.Software, after.Software)...)
	}
	if before.Config != after.Config {
		old, now := c.comparable(before, after)
		n.Changes = append(n.Changes, Between(old, now, nil)...)
	}
	n.Cost = Total(n.Changes)
	return n, len(n.Changes) > 0
}

// comparable returns both states, without what either side does not know.
func (c *Comparer) comparable(before, after Render) (old, now nodestate.State) {
	config, marked := redact.Unmarked(before.Config)
	if before.Config = config; marked {
		after.Config, _ = redact.Unmarked(c.reviewer.Config(after.Config))
	}
	old, now = nodestate.Of(before.Config), nodestate.Of(after.Config)
	delete(old, kube.ObjectIndex) // it follows from the manifests
	delete(now, kube.ObjectIndex)
	if !marked && !before.Throwaway && !after.Throwaway {
		return old, now
	}
	if fake := marked || before.Throwaway; fake && !after.Throwaway {
		dropSpareTokens(now, old)
	} else if !fake {
		dropSpareTokens(old, now)
	}
	for _, key := range nodestate.Keys(old, now) {
		for _, s := range []nodestate.State{old, now} {
			if item, ok := s[key]; ok && item.Kind == nodestate.File && kube.FromStore(key) {
				s[key] = item.With(redact.Stable(key, item.Mode, item.Text))
			}
		}
	}
	return old, now
}

// dropSpareTokens forgets the token of a role that has gained nodes, which only a real store keeps.
func dropSpareTokens(real, throwaway nodestate.State) {
	maps.DeleteFunc(real, func(key string, _ nodestate.Item) bool {
		return strings.HasPrefix(key, kube.ObjectDir+"/20-token-") && throwaway[key].Name == ""
	})
}
