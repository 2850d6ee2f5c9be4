package boottest

import (
	"compress/gzip"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

// The recordings are what the probe sent from the rig, without the kernel's
// entries, and with CONTENTS in place of each file in Ignition's dump of its config.
func replayed(t *testing.T, name string, check func(*testing.T, *Report)) {
	t.Helper()
	file, err := os.Open("testdata/" + name + ".json.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	recorded, err := io.ReadAll(unpacked)
	if err != nil {
		t.Fatal(err)
	}
	inLab(t, twoNodes, Options{Nodes: []string{"m1"}, Timeout: 20 * time.Minute}, func(t *testing.T, l *lab) {
		l.machines[0].rebootUnits = []string{"fault.service"}
		l.boots["m1"] = func(f *fake, _ int) { f.replay(recorded) }
		check(t, l.test())
	})
}

func TestRecordedIgnitionFailure(t *testing.T) {
	replayed(t, "ignition-fails", func(t *testing.T, r *Report) {
		wantFailure(t, r, "m1 ignition ignition ignition", "/sysroot/usr/bin/x", "read-only file system", 70)
		journal, err := os.ReadFile(r.Nodes[0].Journal)
		if text := string(journal) + r.Text(); err != nil || !strings.Contains(text, "files failed") ||
			strings.Contains(text, "CONTENTS") || strings.Contains(text, `"path"`) {
			t.Errorf("%v: the config is in:\n%s", err, text)
		}
	})
}

// Its API server exits twice, and so does its controller manager, which proves no loop.
func TestRecordedStarvedMaster(t *testing.T) {
	replayed(t, "starved-master", func(t *testing.T, r *Report) {
		wantFailure(t, r, "m1 api api timeout", "", "TLS handshake timeout", 1201)
		const want = "m1: kernel 3, ignition 59, switch-root 63, images 220, multi-user 220, kubelet 230"
		if got := r.Nodes[0].timelineText(); got != want {
			t.Errorf("timeline: %s", got)
		}
	})
}
