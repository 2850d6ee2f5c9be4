package compose_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/render/nodetest"
)

const (
	keepalivedFile = "/etc/keepalived/keepalived.conf"
	vipEnvironment = "/etc/imgforge/vip.env"
)

// wantKeepalived checks that the config has each of the phrases, whatever their line breaks.
func wantKeepalived(t *testing.T, n *nodetest.Node, phrases ...string) {
	t.Helper()
	config := strings.Join(strings.Fields(n.Text(t, keepalivedFile)), " ")
	for _, want := range phrases {
		if !strings.Contains(config, want+" ") {
			t.Errorf("no %q in %s", want, config)
		}
	}
}

func TestKeepalived(t *testing.T) {
	nodes := everyKind(t, "crio")
	n := nodes["m2"]
	wantKeepalived(t, n, "unicast_src_ip 192.0.2.12 unicast_peer { 192.0.2.11 192.0.2.13 }",
		"virtual_ipaddress { 192.0.2.10/32 }",
		"virtual_router_id 10", "priority 102", "garp_master_refresh 5", `https://127.0.0.1:6443/readyz?exclude=shutdown"`)
	wantLines(t, n.Text(t, vipEnvironment), "VIP=192.0.2.10", "ENDPOINT=192.0.2.10:6443", "ADDRESS=192.0.2.12", "ROUTER_ID=10")
	wantUnits(t, n, "enabled", "keepalived.service")
	wantLines(t, n.Text(t, "/etc/systemd/system/keepalived.service"),
		"Wants=imgforge-vip-selinux.service", "EnvironmentFile="+vipEnvironment,
		"ExecStart=/usr/bin/bash /etc/imgforge/vip-wait.sh /usr/sbin/keepalived --dont-fork --vrrp")
	wantLines(t, n.Text(t, "/etc/systemd/system/imgforge-vip-selinux.service"),
		"ExecStart=/usr/sbin/setsebool keepalived_connect_any on")
	wantAbsent(t, nodes["w1"], "/etc/keepalived", "/etc/systemd/system/keepalived.service", vipEnvironment)
}

func TestLoneMasterUsesUnicast(t *testing.T) {
	n := render(t,
		"kubernetes: {endpoint: 192.0.2.10, vip: true}\nnodes: [{name: m1, role: master, address: 192.0.2.11/24}]")["m1"]
	wantKeepalived(t, n, "unicast_src_ip 192.0.2.11 unicast_peer { 192.0.2.10 }", "priority 100")
}

// The defaults are those of the first release, with which running masters must agree.
func TestVirtualRouterID(t *testing.T) {
	for settings, want := range map[string]string{
		"endpoint: 192.0.2.200":                      "200",
		"endpoint: 192.0.3.0":                        "1",
		"endpoint: 192.0.2.200, virtualRouterID: 77": "77",
	} {
		n := render(t, "kubernetes: {vip: true, "+settings+"}\nnodes: [{name: m1, role: master, address: 192.0.2.11/23}]")["m1"]
		wantKeepalived(t, n, "virtual_router_id "+want)
		wantLines(t, n.Text(t, vipEnvironment), "ROUTER_ID="+want)
	}
}
