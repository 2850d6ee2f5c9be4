package media

import (
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render/nodetest"
)

func TestNetworkGeneratorIsMaskedOnlyForCardsByMACAddress(t *testing.T) {
	const mac = `mac: "52:54:00:00:00:0a", `
	for node, want := range map[string]bool{
		mac + "network: {vlan: 7}":                                true,
		`network: {bond: {members: [eno1, "52:54:00:00:00:0a"]}}`: true,
		mac + "address: 192.0.2.21/24":                            false,
		"network: {vlan: 7, interface: eno1}":                     false,
		mac + "network: {vlan: 7, bond: {members: [eno1, eno2]}}": false,
	} {
		r := rendered(t, node, nil)
		arguments := networkArguments(r.Node)
		installer, err := Installer{Node: r.Node, Config: r.Config,
			DiskURL: "http://192.0.2.2/disk", DiskSHA256: strings.Repeat("0", 64)}.Ignition()
		must(t, err)
		options := nodetest.Parse(t, installer).Text(t, installerConfig+"/10-imgforge.yaml")
		for _, mask := range []string{"rd.systemd.mask", "systemd.mask"} {
			mask += "=systemd-network-generator.service"
			if slices.Contains(arguments, mask) != want || strings.Contains(options, `"`+mask) != want {
				t.Errorf("%s gives %q, and its installer has %s", node, arguments, options)
			}
		}
	}
}

func TestTheInitramfsLeavesSpareCardsDown(t *testing.T) {
	r := rendered(t, `mac: "52:54:00:00:00:0a", address: 192.0.2.21/24`, nil)
	if !strings.Contains(string(r.Config.AppendIgnition(nil)), profiles.SpareKeyfile) {
		t.Fatal("the node has no profile for its spare cards")
	}
	if files := keyfiles(r.Config, "net"); len(files) != 1 || files[0].path != "net/imgforge-main.nmconnection" {
		t.Errorf("the initramfs gets %q", files)
	}
}
