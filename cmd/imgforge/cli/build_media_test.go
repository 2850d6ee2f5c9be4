package cli

import (
	"encoding/json"
	"testing"
)

func TestBuildMedia(t *testing.T) {
	p := newBuildProject(t)
	for line, want := range map[string]string{
		"build --node m1": "--node is for boot media",
		"build --format iso --role master --node m1":                   "not both",
		"build --format iso --node=w1,":                                "need a name",
		"build --format iso --size 10G":                                "for qcow2 and raw",
		"build --format raw --size big":                                "is not a size",
		"build --format raw --platform openstak":                       "openstack",
		"build --format raw --rejoin":                                  "needs --node",
		"build --format pxe --node m1,w1 --url http://192.0.2.1/":      "one PXE set",
		"build --format pxe --node w1 --url http://me:hunter2@example": "password",
	} {
		p.run(2, line, want)
	}
	const set = "build --format pxe --url http://192.0.2.1/set --node "
	p.run(1, set+"m1", "[live-master]")
	p.run(0, set+"w1", "worker.sysext.raw", "nodes/w1.pxe", "built", "have iPXE boot http://192.0.2.1/set/boot.ipxe")

	var printed struct {
		Artifacts, Media []struct {
			Format, Node string
			Unchanged    bool
		}
	}
	err := json.Unmarshal([]byte(p.run(0, "--json --offline "+set+"w1")), &printed)
	if err != nil || len(printed.Artifacts) != 1 || len(printed.Media) != 1 ||
		printed.Media[0].Node != "w1" || !printed.Media[0].Unchanged {
		t.Errorf("%+v, %v", printed, err)
	}
}

func TestDiskSizes(t *testing.T) {
	for text, want := range map[string]int64{"40G": 40 << 30, "40g": 40 << 30,
		"40GiB": 40 << 30, "40GB": 40e9, "1.5T": 3 << 39, "4096": 4096} {
		if requests, err := (mediaOptions{size: text}).requests(nil, "raw"); err != nil || requests[0].Size != want {
			t.Errorf("%s: %+v, %v", text, requests, err)
		}
	}
}
