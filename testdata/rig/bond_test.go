//go:build rig && linux

package rig_test

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/boot/netboot/netboottest"
	"github.com/imgforge/imgforge/qemu"
)

// reportNetwork has a node say on its console how it is connected, once its spare card has a lease.
// Like Fedora CoreOS, and unlike the rig, it runs systemd-network-generator.
const reportNetwork = `variant: fcos
version: 1.5.0
storage:
  files:
    - path: /etc/report
      contents:
        inline: |
          until [[ $(ip -oneline address show to 192.0.2.96/27) ]]; do sleep 2; done
          while true; do # other lines may cut into one
            routes=$(ip route show default | cut -d ' ' -f 3,5 | xargs)
            servers=$(nmcli --get-values ip4.dns device show | xargs)
            lower=$(cd /sys/class/net && echo vlan10/lower_*)
            ports=$(cat /sys/class/net/*/bonding_slave/perm_hwaddr | sort | xargs)
            failed=$(systemctl --failed --no-legend --plain | cut -d ' ' -f 1 | xargs)
            gateway=$(ping -q -c 1 -I vlan10 192.0.2.1 >/dev/null && echo answers)
            report="routes=$routes;servers=$servers;lower=$lower;ports=$ports;failed=$failed;gateway=$gateway"
            echo "REPORT $report;END" >/dev/ttyS0
            sleep 2
          done
systemd:
  units:
    - {name: serial-getty@ttyS0.service, mask: true}
    - {name: systemd-network-generator.service, enabled: true}
    - name: report.service
      enabled: true
      contents: |
        [Unit]
        Wants=network-online.target
        After=network-online.target
        [Service]
        ExecStart=/usr/bin/bash /etc/report
        [Install]
        WantedBy=multi-user.target
`

// bootOnVLAN boots a node whose main connection is VLAN 10 of a trunk, and returns its report. The firmware boots
// from a spare card on an untagged port, whose DHCP server offers another gateway and another name server.
// The server releases the config only to the node's own address, so the initramfs too must have the VLAN up.
func bootOnVLAN(t *testing.T, node string, trunkMACs ...string) string {
	const spareMAC, uuid = "52:54:00:00:03:09", "0a1b2c3d-1122-3344-5566-778899aabbcc"
	p := newProject(t, settings{
		cluster: baked +
			"network: {gateway: 192.0.2.1, dns: [192.0.2.1]}\nnodes:\n  - {name: m1, role: master, address: 192.0.2.11/24}\n" +
			"  - {name: p1, role: plain, uuid: " + uuid + ", address: 192.0.2.31/24, " + node + "}\n",
		files: map[string]string{"profiles/plain.yaml": "version: 1\nbutane: [plain.bu]\n", "profiles/plain.bu": reportNetwork},
	})
	p.imgforge(t, "lock")
	p.imgforge(t, "build", "--role", "plain", "--format", "pxe")

	lab := netboottest.NewLab(t)
	lab.AddTrunk(10)
	lab.Router.Dnsmasq("--dhcp-range=192.0.2.100,192.0.2.120",
		"--dhcp-option=option:router,192.0.2.254", "--dhcp-option=option:dns-server,192.0.2.253")
	p.serveOn(t, lab, "--release", "always")
	config := qemu.Config{MemoryMiB: 3072, CPUs: 1, UUID: uuid}
	for _, mac := range trunkMACs {
		config.NICs = append(config.NICs, lab.Card(mac, netboottest.Trunk))
	}
	return lab.Boot(spareMAC, config).Want(bootLimit, `REPORT [^\r\n\[]*;END`)
}

func wantReport(t *testing.T, report string, facts ...string) {
	t.Helper()
	for _, fact := range append(facts, "routes=192.0.2.1 vlan10", "servers=192.0.2.1", "failed=", "gateway=answers") {
		if !strings.Contains(report, fact+";") {
			t.Errorf("want %s", fact)
		}
	}
}

func TestLongBondUnderAVLANBesideASpareCard(t *testing.T) {
	const first, second = "52:54:00:00:03:01", "52:54:00:00:03:02"
	report := bootOnVLAN(t, `network: {vlan: 10, bond: {members: ["`+first+`", "`+second+`"]}}`, first, second)
	wantReport(t, report, "lower=vlan10/lower_bond0", "ports="+first+" "+second)
}

// The VLAN has its card's MAC address, and must not be taken for that card.
func TestLongCardUnderAVLANBesideASpareCard(t *testing.T) {
	const mac = "52:54:00:00:03:01"
	wantReport(t, bootOnVLAN(t, `mac: "`+mac+`", network: {vlan: 10}`, mac), "lower=vlan10/lower_imgforge0")
}
