package check_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/check/checktest"
	"github.com/imgforge/imgforge/render/check/model"
)

func TestARuleSeesEveryNode(t *testing.T) {
	hostnames := map[string]bool{}
	readHostname := func(n *model.Node) {
		for _, f := range n.Files {
			if f.Path == "/etc/hostname" {
				hostnames[strings.TrimSpace(f.Text)] = true
			}
		}
	}
	checktest.Project(t, []model.Rule{readHostname}, map[string]string{
		"cluster.yaml": "version: 1\nnetwork: {gateway: 192.0.2.1, dns: [192.0.2.1]}\nnodes:\n" +
			"  - {name: m1, role: master, address: 192.0.2.11/24}\n" +
			"  - {name: w1, role: worker, address: 192.0.2.21/24}\n" +
			"  - {name: w2, role: worker, address: 192.0.2.22/24}\n",
	})
	if !hostnames["w1"] || !hostnames["w2"] {
		t.Errorf("the rule saw only %v", hostnames)
	}
}
