package media

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/render/nodetest"
)

func TestInstallerConfig(t *testing.T) {
	r := rendered(t, `address: 192.0.2.21/24, disks: {install: {wwn: "0x5000c500a1b2c3d4"}}, butane: [k.bu]`, map[string]string{
		"k.bu": "variant: fcos\nversion: 1.5.0\nkernel_arguments: {should_exist: [wanted], should_not_exist: [bad]}\n" +
			"ignition: {timeouts: {http_total: 77}, config: {merge: [{source: 'http://192.0.2.1/later.ign'}]}}\n",
	})
	digest := sum("disk")
	text, err := Installer{Node: r.Node, Config: r.Config, DiskURL: setURL + "/d",
		DiskSHA256: digest, DoneURL: setURL + "/done?a=1&b", Extra: []string{"extra"}}.Ignition()
	must(t, err)
	contains(t, string(text), `{"source":"`+setURL+`/d","verification":{"hash":"sha256-`+digest+`"}}`, `"httpTotal":77`)
	if strings.Contains(string(text), "later.ign") {
		t.Error("the installer would apply a config that is meant for the node")
	}
	live := nodetest.Parse(t, text)
	if live.Text(t, "/etc/imgforge/node.ign") != string(r.Config.AppendIgnition(nil)) {
		t.Error("the installer does not hold the node's config")
	}
	contains(t, live.Text(t, distro.FCOS.NetworkFolder+"/imgforge-main.nmconnection"), "192.0.2.21/24")
	contains(t, live.Text(t, "/etc/NetworkManager/conf.d/50-imgforge-installer.conf"), "no-auto-default=*")
	contains(t, live.Text(t, "/etc/imgforge/install"), "wwn\n0x5000c500a1b2c3d4\n", setURL+"/done?a=1&b\n")
	if strings.Contains(string(text), "/etc/imgforge/reinstall") {
		t.Error("the installer may erase an installation, though nobody asked for that")
	}
	armed, err := Reinstall{ID: "once", Until: time.Unix(1800000000, 0)}.AddTo(text)
	must(t, err)
	live = nodetest.Parse(t, armed)
	contains(t, live.Text(t, "/etc/imgforge/reinstall"), "once\n1800000000\n")
	contains(t, string(armed), `"httpTotal":77`, "sha256-"+digest, "install.sh before")
	var options installerOptions
	must(t, json.Unmarshal([]byte(live.Text(t, installerConfig+"/10-imgforge.yaml")), &options))
	if strings.Join(append(options.Append, options.Delete...), " ") != "wanted extra bad" || !options.Network {
		t.Errorf("options: %+v", options)
	}
}
