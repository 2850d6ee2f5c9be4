//go:build real

package media

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// initrdGenerator returns the program that reads dracut's arguments on FCOS, from beside NetworkManager.
func initrdGenerator(t *testing.T) string {
	daemon, err := exec.LookPath("NetworkManager")
	must(t, err)
	daemon, err = filepath.EvalSymlinks(daemon)
	must(t, err)
	for _, dir := range []string{"../../libexec", "../../lib/NetworkManager"} {
		if path, err := exec.LookPath(filepath.Join(daemon, dir, "nm-initrd-generator")); err == nil {
			return path
		}
	}
	t.Fatal("NetworkManager has no nm-initrd-generator")
	return ""
}

func TestRealNetworkManagerReadsTheArguments(t *testing.T) {
	const mac, static = `mac: "52:54:00:00:00:0a", `, "address: 192.0.2.21/24, "
	// Each pattern must match one profile, and there may be no more profiles.
	for node, profiles := range map[string][]string{
		"":                                      {`mac-address=52:54:00:00:00:99.*\[ipv4].*method=auto`},
		mac:                                     {`mac-address=52:54:00:00:00:0A.*\[ipv4].*method=auto`},
		"address: 192.0.2.21/24":                {`mac-address=52:54:00:00:00:99.*address1=192.0.2.21/24.*method=manual`},
		"network: {interface: eno1, mtu: 9000}": {`interface-name=eno1.*mtu=9000.*method=auto.*method=auto`},
		mac + "network: {mtu: 9000}":            {`interface-name=imgforge0.*mtu=9000.*method=auto`},
		mac +
			`address: [192.0.2.21/24, "2001:db8::21/64"], network: {mtu: 9000,
			gateway: [192.0.2.1, "2001:db8::1"], dns: [192.0.2.2, "2001:db8::2"],
			routes: [{to: 203.0.113.0/24, via: 192.0.2.3}, {to: "2001:db8:1::/48", via: "2001:db8::3"}, {to: 100.64.0.0/24}]}`: {
			`interface-name=imgforge0.*mtu=9000.*192.0.2.21/24.*dns=192.0.2.2;.*method=manual` +
				`.*203.0.113.0/24,192.0.2.3.*100.64.0.0/24` +
				`.*2001:db8::21/64.*dns=2001:db8::2;.*method=manual.*2001:db8:1::/48,2001:db8::3`,
		},
		mac + static + "network: {vlan: 7, gateway: 192.0.2.1}": {
			`interface-name=vlan7.*id=7.*parent=imgforge0.*192.0.2.21/24.*192.0.2.1\b`,
			`interface-name=imgforge0.*method=disabled.*method=disabled`,
		},
		mac + static + `network: {vlan: 7, mtu: 9000, bond: {mode: 802.3ad, members: ["52:54:00:00:00:0a", eno2]}}`: {
			`interface-name=vlan7.*mtu=9000.*parent=bond0.*192.0.2.21/24`,
			`interface-name=bond0.*mtu=9000.*miimon=100.*mode=802.3ad.*method=disabled`,
			`(slave|port)-type=bond.*mac-address=52:54:00:00:00:0A`, `interface-name=eno2.*(slave|port)-type=bond`,
		},
		"network: {bond: {members: [eno1, eno2]}}": {`interface-name=bond0.*mode=active-backup.*method=auto`,
			`interface-name=eno1`, `interface-name=eno2`},
	} {
		line := strings.Join(networkArguments(rendered(t, strings.ReplaceAll(node, "\n\t\t\t", " "), nil).Node), " ")
		line = strings.ReplaceAll(line, "${netX/mac:hexhyp}", "52-54-00-00-00-99")
		// FCOS runs this one too, unless it is masked. Debian 12's is too old for IPv6, bonds, VLANs and routes.
		if !regexp.MustCompile(`\[|bond=|vlan=|route=| systemd.mask=systemd-network-generator.service`).MatchString(line) {
			root := t.TempDir()
			run(t, "/lib/systemd/systemd-network-generator", append([]string{"--root", root, "--"}, strings.Fields(line)...)...)
			if links, _ := filepath.Glob(root + "/run/systemd/network/*.link"); links != nil {
				t.Errorf("%s gives %q, which would also rename a VLAN on the card", line, links)
			}
		}
		args := append([]string{"--stdout", "--sysfs-dir", t.TempDir(), "--", "rd.neednet=1"}, strings.Fields(line)...)
		output, err := exec.CommandContext(t.Context(), initrdGenerator(t), args...).CombinedOutput()
		must(t, err)
		got := regexp.MustCompile(`(?s)\[connection].*?(\*\*\*|\z)`).FindAllString(string(output), -1)
		if len(got) != len(profiles) || strings.Contains(string(output), "<warn>") {
			t.Errorf("%s gives %d profiles, want %d and no warning:\n%s", line, len(got), len(profiles), output)
			continue
		}
		for _, pattern := range profiles {
			if !slices.ContainsFunc(got, regexp.MustCompile("(?s)"+pattern).MatchString) {
				t.Errorf("%s gives no profile like %s:\n%s", line, pattern, output)
			}
		}
	}
}
