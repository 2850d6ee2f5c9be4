//go:build real

package kube_test

import (
	"fmt"
	"strings"
	"testing"
)

const threeMasters = `
version: 1
kubernetes: {endpoint: 192.0.2.10}
network: {gateway: 192.0.2.1, dns: [192.0.2.1]}
nodes:
  - {name: m1, role: master, address: 192.0.2.11/24}
  - {name: m2, role: master, address: 192.0.2.12/24}
  - {name: m3, role: master, address: 192.0.2.13/24}
`

func TestRealEtcdFormsAQuorumInAnyOrder(t *testing.T) {
	nodes := render(t, threeMasters)
	for _, order := range []string{"123", "132", "213", "231", "312", "321"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			link := newNetwork(t)
			start := func(i int) (machine, *process) {
				m := link.boot(t, nodes[fmt.Sprintf("m%c", order[i])], fmt.Sprintf("192.0.2.1%c/24", order[i]))
				return m, m.startPod(t, "etcd")
			}
			first, a := start(0)
			a.says(t, "is starting a new election")
			if first.passes(t, "etcd", "readinessProbe") {
				t.Fatal("one member of three is ready by itself")
			}
			second, b := start(1)
			first.awaitPod(t, "etcd", a)
			second.awaitPod(t, "etcd", b)
			third, c := start(2)
			third.awaitPod(t, "etcd", c)

			// Readiness takes a read through the leader, so the late member now counts.
			a.stop()
			second.awaitPod(t, "etcd", b)
			third.awaitPod(t, "etcd", c)
			members := third.etcd(t, "cluster/member/list", "{}")
			if strings.Count(members, `"clientURLs"`) != 3 {
				t.Errorf("want three members that have started: %s", members)
			}
		})
	}
}
