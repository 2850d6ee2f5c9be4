package export

import (
	"os"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/boot/netboot"
)

func testSite(spec string) *netboot.Site {
	site := &netboot.Site{Cluster: "lab", URL: "http://s", Assets: map[string]netboot.Asset{"kernel": {Data: []byte("k")}}}
	boot := netboot.Boot{Kernel: "http://s/assets/kernel", Arguments: []string{"initrd=main"},
		Initrds: []netboot.Initrd{{Name: "main", URL: "http://s/i"}}}
	config := []byte(`{"ignition":{"version":"` + spec + `"}}`)
	site.Add(&netboot.Machine{Name: "m1", MACs: []string{"52:54:00:00:00:01"},
		Serial: "../x", Install: true, Boot: boot, Ignition: config})
	site.Add(&netboot.Machine{Name: "m2", MACs: []string{"52:54:00:00:00:02"}, Install: true, Boot: boot, Ignition: config})
	return site
}

func onlyM2(m *netboot.Machine) bool { return m.Name == "m2" }

func TestAnInstalledNodeIsSentToItsDiskAndItsKeysStayHere(t *testing.T) {
	dir := t.TempDir()
	tree, err := Static(testSite("3.4.0"), onlyM2, dir)
	if err == nil {
		err = tree.Write(t.Context(), dir, Origin{})
	}
	const want = "nginx.conf www/assets/kernel www/boot.ipxe www/ignition/m1.ign " +
		"www/ipxe/mac-52-54-00-00-00-01.ipxe www/ipxe/mac-52-54-00-00-00-02.ipxe www/ipxe/serial-2e2e2f78.ipxe"
	if got := strings.Join(tree.Names(), " "); got != want || err != nil {
		t.Fatalf("%s, %v", got, err)
	}
	if script, _ := os.ReadFile(dir + "/www/ipxe/mac-52-54-00-00-00-02.ipxe"); !strings.HasSuffix(string(script), "exit 1\n") {
		t.Errorf("m2 boots %s", script)
	}
	if info, err := os.Stat(dir + "/www/ignition/m1.ign"); err != nil || info.Mode() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
	if warnings := Warnings(testSite("3.4.0"), onlyM2, dir); len(warnings) != 1 || warnings[0].Rule != "export-keys" {
		t.Error(warnings)
	}
}

func TestAMachineThatLacksAnAssetGetsNoKernel(t *testing.T) {
	site := testSite("3.4.0")
	site.Machines[0].Missing = []netboot.Missing{{Name: "master.raw"}}
	static, err := Static(site, onlyM2, "/srv")
	if err != nil {
		t.Fatal(err)
	}
	matchbox, err := Matchbox(site, onlyM2)
	for _, f := range []File{static["www/ipxe/mac-52-54-00-00-00-01.ipxe"], matchbox["profiles/lab-m1.json"]} {
		if !strings.Contains(string(f.Data), "/assets/not-built") ||
			strings.Contains(string(f.Data), "/assets/kernel") || err != nil {
			t.Errorf("%s, %v", f.Data, err)
		}
	}
}

func TestMatchbox(t *testing.T) {
	tree, err := Matchbox(testSite("3.4.0"), onlyM2)
	const want = "assets/imgforge.ipxe assets/kernel groups/lab-m1.json " +
		"groups/lab-m1_serial.json groups/lab-m1_serialhex.json groups/lab-m2.json " +
		"ignition/lab-m1.ign profiles/lab-m1.json"
	if got := strings.Join(tree.Names(), " "); got != want || err != nil {
		t.Fatalf("%s, %v", got, err)
	}
	for name, want := range map[string]string{
		"groups/lab-m1.json": `{"id":"lab-m1","name":"m1","profile":"lab-m1","selector":{"mac":"52:54:00:00:00:01"}}`,
		"groups/lab-m1_serialhex.json": `{"id":"lab-m1_serialhex","name":"m1",` +
			`"profile":"lab-m1","selector":{"serialhex":"2e2e2f78"}}`,
		"groups/lab-m2.json": `{"id":"lab-m2","name":"m2",` +
			`"profile":"lab-m2_withheld","selector":{"mac":"52:54:00:00:00:02"}}`,
		"profiles/lab-m1.json": `{"id":"lab-m1","name":"m1","ignition_id":"lab-m1.ign",` +
			`"boot":{"kernel":"http://s/assets/kernel","initrd":["--name main http://s/i"],"args":["initrd=main"]}}`,
	} {
		if got := strings.NewReplacer("  ", "", "\n", "", `": `, `":`).Replace(string(tree[name].Data)); got != want {
			t.Errorf("%s is %s", name, got)
		}
	}
	if _, err := Matchbox(testSite("3.5.0"), onlyM2); err == nil || !strings.Contains(err.Error(), "m1 needs Ignition 3.5.0") {
		t.Errorf("a config that Matchbox would empty: %v", err)
	}
}

func TestANodeThatThePoolCouldTakeIsNamed(t *testing.T) {
	site := testSite("3.4.0")
	site.Add(&netboot.Machine{Name: "m3", Serial: "CZ1"})
	if warnings := Warnings(site, onlyM2, "/srv"); len(warnings) != 1 {
		t.Errorf("without a pool: %v", warnings)
	}
	site.Pool = &netboot.Machine{Role: "pool"}
	if warnings := Warnings(site, onlyM2, "/srv"); len(warnings) != 2 ||
		!strings.HasPrefix(warnings[1].Message, "m3 is known only by its serial number") {
		t.Errorf("with a pool: %v", warnings)
	}
}
