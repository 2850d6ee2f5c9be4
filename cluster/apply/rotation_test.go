package apply

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/render/nodestate"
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

func TestKeysThatARestoreHasReadmittedStay(t *testing.T) {
	keys := func(text, counts string) []nodestate.Item {
		return []nodestate.Item{file(kube.EncryptionFile, text), file(kube.RotationsFile, counts)}
	}
	rotated, restored := keys("secret: new\n", "encryption 3\n"), keys("secret: new\nsecret: old\n", "encryption 4\n")
	node := having(restored...)
	node.recorded = having(rotated...).recorded
	// The rotation's phase switch had the very same file.
	node.history = history{Checkout: Checkout{Folder: "another"},
		Former: map[string][]string{kube.EncryptionFile: {restored[0].Digest}}}
	whyOlder := func(wanted []nodestate.Item) string {
		return new(Client).newPlan(&cluster.Target{Name: "m1", Wanted: stateOf(wanted...)}, node).whyOlder(Checkout{})
	}
	if reason := whyOlder(rotated); !strings.Contains(reason, "a restore") {
		t.Errorf("a checkout from before the restore is older because %q", reason)
	}
	if reason := whyOlder(restored); reason != "" {
		t.Errorf("the checkout that has restored is older because %s", reason)
	}
}
