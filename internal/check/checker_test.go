package check_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/check/checktest"
	"github.com/imgforge/imgforge/internal/check/model"
)

func TestARuleSeesEveryNodeUnlessItIsShared(t *testing.T) {
	hostnames, sharedRuns := map[string]bool{}, 0
	readHostname := func(n *model.Node) {
		for _, f := range n.Files {
			if f.Path == "/etc/hostname" {
				hostnames[strings.TrimSpace(f.Text)] = true
			}
		}
	}
	countWorkers := func(n *model.Node) {
		if strings.HasPrefix(n.Spec.Name, "w") {
			sharedRuns++
		}
	}
	checktest.Project(t, []model.Rule{{Check: readHostname}, {Check: countWorkers, Shared: true}}, map[string]string{
		"cluster.yaml": "version: 1\nnetwork: {gateway: 192.0.2.1, dns: [192.0.2.1]}\nnodes:\n" +
			"  - {name: m1, role: master, address: 192.0.2.11/24}\n" +
			"  - {name: w1, role: worker, address: 192.0.2.21/24}\n" +
			"  - {name: w2, role: worker, address: 192.0.2.22/24}\n",
	})
	if !hostnames["w1"] || !hostnames["w2"] || sharedRuns != 1 {
		t.Errorf("one rule saw %v, and the shared one ran %d times for two like workers", hostnames, sharedRuns)
	}
}
