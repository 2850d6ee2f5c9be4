package apply

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/render/kube"
)

func TestOnlyALaterPhaseOfARotationChangesAKey(t *testing.T) {
	const key = "/etc/kubernetes/pki/ca.key"
	node := having(file(key, "old"), file(kube.RotationsFile, "ca 2\netcd-ca 3\n"))
	for counts, want := range map[string]string{
		"ca 3\netcd-ca 3\n": "",
		"ca 2\netcd-ca 3\n": "needs-reinstall",
		"ca 1\netcd-ca 3\n": "needs-reinstall older-checkout",
		"ca 3\n":            "needs-reinstall older-checkout",
	} {
		wanted := stateOf(file(key, "new"), file(kube.RotationsFile, counts))
		p := new(Client).newPlan(&cluster.Target{Name: "m1", Wanted: wanted}, node)
		p.refuseOlder(Checkout{})
		var rules []string
		for _, refusal := range p.Refusals {
			rules = append(rules, refusal.Rule)
		}
		if got := strings.Join(rules, " "); got != want {
			t.Errorf("%q: refused for %q, want %q", counts, got, want)
		}
	}
}
