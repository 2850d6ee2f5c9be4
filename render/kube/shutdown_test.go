package kube_test

import "testing"

func TestAnAPIServerServesOnUntilOthersHaveTakenOver(t *testing.T) {
	const one = "nodes:\n  - {name: m1, role: master, address: 192.0.2.11/24}\n"
	const three = one + "  - {name: m2, role: master, address: 192.0.2.12/24}\n" +
		"  - {name: m3, role: master, address: 192.0.2.13/24}\n"
	for _, c := range []struct{ nodes, settings, delay string }{
		{one, "vip: true", ""},
		{three, "vip: true", "3s"},
		{three, "vip: false", "15s"},
		{three, "apiServer: {extraArgs: {shutdown-delay-duration: 40s}}", "40s"},
	} {
		n := renderNodes(t, "version: 1\nkubernetes: {endpoint: 192.0.2.10, "+c.settings+"}\n"+c.nodes)["m1"]
		wantFlags(t, n, "kube-apiserver", facts{"shutdown-delay-duration": c.delay})
	}
}
