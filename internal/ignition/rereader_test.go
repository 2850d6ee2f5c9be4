package ignition

import (
	"bytes"
	"strings"
	"testing"
)

const everyLayout = `{"ignition": {"version": "3.4.0"}, "kernelArguments": {"shouldExist": ["quiet"]},
	"passwd": {"users": [{"name": "a", "groups": ["wheel"]}, {"name": "b", "groups": ["wheel"]}]},
	"storage": {"directories": [{"path": "/etc/d"}],
		"files": [{"path": "/etc/a", "contents": {"source": "data:,old"}}, {"path": "/etc/b"}]},
	"systemd": {"units": [{"name": "a.service", "dropins": [{"name": "a.conf"}]}]}}`

func TestRereaderSharesEntries(t *testing.T) {
	old, err := Reread([]byte(everyLayout))
	if err != nil {
		t.Fatal(err)
	}
	now, err := Reread([]byte(strings.Replace(everyLayout, "old", "new", 1)))
	if err != nil {
		t.Fatal(err)
	}
	var r Rereader
	written := old.AppendIgnition(nil)
	first, err := r.Reread(written, now)
	if err != nil || !bytes.Equal(first.AppendIgnition(nil), written) {
		t.Fatalf("it reads another config, with the error %v", err)
	}
	second, _ := r.Reread(written, now)
	for i, e := range first.Entries {
		if e.section.key != "" && (e != second.Entries[i] || (e == now.Entries[i]) == (e.Name == "/etc/a")) {
			t.Errorf("%s is not shared as it should be", e.Name)
		}
	}
	if other, err := r.Reread([]byte(everyLayout), now); err != nil || !bytes.Equal(other.AppendIgnition(nil), written) {
		t.Errorf("another layout gives another config, with the error %v", err)
	}
	for length := range len(written) - 1 {
		if _, err := r.Reread(written[:length], now); err == nil {
			t.Fatalf("a config that ends after %d bytes is accepted", length)
		}
	}
}
