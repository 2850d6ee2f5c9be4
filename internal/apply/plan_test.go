package apply

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/nodestate"
)

func TestARebuiltExtensionIsKeptAndNoOtherProvision(t *testing.T) {
	for _, payload := range []bool{true, false} {
		old := nodestate.Item{Kind: nodestate.Provision, Name: "file /var/lib/extensions/imgforge.raw", Payload: payload}.With("old")
		target := &Target{Name: "w1", Payload: imagespec.Extension, Wanted: nodestate.State{old.Key(): old.With("new")}}
		p := newPlan(target, observed{recorded: nodestate.State{old.Key(): old}}, false)
		if refused, noted := len(p.Refusals) > 0, strings.Contains(strings.Join(p.Notes, ""), "keeps the extension"); refused == payload || noted != payload {
			t.Errorf("of the payload: %t; refusals %v, notes %q", payload, p.Refusals, p.Notes)
		}
	}
}
