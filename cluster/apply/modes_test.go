package apply

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/diff"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/render/nodestate"
)

func TestASetuidBitIsAChange(t *testing.T) {
	config, err := ignition.Reread([]byte(`{"ignition": {"version": "3.6.0"},
		"storage": {"files": [{"path": "/etc/a", "mode": 2541, "contents": {"source": "data:,a"}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	target := &cluster.Target{Name: "w1", Wanted: nodestate.Of(config)}
	plain := file("/etc/a", "a")
	plain.Mode = 0o755
	if p := new(Client).newPlan(target, having(plain)); len(p.Changes) != 1 ||
		!strings.Contains(p.Describe(new(diff.Printer)), "4755") {
		t.Errorf("for a node without the bit, the plan is:\n%s", p.Describe(new(diff.Printer)))
	}
	if p := new(Client).newPlan(target, having(target.Wanted["/etc/a"])); len(p.Changes)+len(p.Drift) > 0 {
		t.Errorf("for a node with the bit, the plan is:\n%s", p.Describe(new(diff.Printer)))
	}
}
