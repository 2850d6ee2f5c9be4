package netboot

import (
	"strings"
	"testing"
)

func TestIdentityAsClientsSpellIt(t *testing.T) {
	const mac, id = "52:54:00:0a:00:01", "0a1b2c3d-1122-3344-5566-778899aabbcc"
	for query, want := range map[string]Identity{
		"mac=52:54:00:0A:00:01":           {MAC: mac},
		"mac=52-54-00-0a-00-01":           {MAC: mac},
		"mac=52%3A54%3A00%3A0a%3A00%3A01": {MAC: mac},
		"MAC=5254.000a.0001":              {MAC: mac},
		"mac=5254000A0001":                {MAC: mac},
		"mac=52:54:0:a:0:1":               {MAC: mac},
		"mac=01-52-54-00-0a-00-01":        {MAC: mac},
		// Matchbox's script, on firmware that has nothing to say.
		"uuid=00000000-0000-0000-0000-000000000000&mac=52-54-00-0a-00-01&domain=&hostname=a;b&serial=&arch=i386": {MAC: mac},
		"uuid=" + strings.ToUpper(id):        {UUID: id},
		"serial=%20CZ+12%2F3%20&domain=100%": {Serial: "CZ+12/3"},
		"serial=" + strings.Repeat("x", 999): {Serial: strings.Repeat("x", maxSerial)},
	} {
		if got, err := ParseIdentity(query); got != want || err != nil {
			t.Errorf("%s: %+v, %v", query, got, err)
		}
	}
	for _, query := range []string{"", "mac=", "mac=52:54",
		"mac=zz:54:00:0a:00:01", "mac=../../secrets", "uuid=none", "name=m1"} {
		if got, err := ParseIdentity(query); err == nil {
			t.Errorf("%s is taken for %+v", query, got)
		}
	}
}

func TestFind(t *testing.T) {
	const id, swapped = "0a1b2c3d-1122-3344-5566-778899aabbcc", "3d2c1b0a-2211-4433-5566-778899aabbcc"
	var site Site
	site.Add(&Machine{Name: "a", MACs: []string{"m1", "m2"}, UUID: id, Serial: "A"})
	site.Add(&Machine{Name: "b", MACs: []string{"m3"}})
	site.Add(&Machine{Name: "c", Serial: "C 1/&"})
	for asker, want := range map[Identity]string{
		{MAC: "m2"}: "a", {UUID: swapped}: "a", {MAC: "new card", UUID: id, Serial: "A"}: "a",
		{MAC: "m3", UUID: "any", Serial: "any"}: "b", {MAC: "m9"}: "",
		{MAC: "m1", UUID: "other"}: "a?", {MAC: "m1", Serial: "other"}: "a?",
		{MAC: "m3", UUID: id}: "b?", {MAC: "m3", Serial: "A"}: "b?",
	} {
		var got string
		if m, err := site.Find(asker); err != nil {
			got = m.Name + "?"
		} else if m != nil {
			got = m.Name
		}
		if got != want {
			t.Errorf("%+v: %q, want %q", asker, got, want)
		}
	}
	if asker, _ := ParseIdentity(site.Machines[2].Query()); asker.Serial != "C 1/&" {
		t.Errorf("a machine's own query reads as %+v", asker)
	}
}

func TestMessagesCannotAddCommands(t *testing.T) {
	got := string(LeaveScript("a\nchain http://x/${mac} && shell ; || \\\r#"))
	if want := "#!ipxe\necho imgforge: achain http://x/mac  shell   \nexit 1\n"; got != want {
		t.Errorf("%q, want %q", got, want)
	}
}
