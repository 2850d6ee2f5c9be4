package journal

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgforge/imgforge/boot/netboot"
)

var (
	noon    = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	address = netip.MustParseAddr("192.0.2.11")
)

// version1 must stay readable.
const version1 = `{"version":1}
{"time":"2026-12-01T12:00:00Z","event":"opened","until":"2026-12-01T13:00:00Z"}
{"time":"2026-12-01T12:01:00Z","event":"asked","node":"m1","mac":"52:54:00:00:00:01","address":"192.0.2.100"}
{"time":"2026-12-01T12:02:00Z","event":"released","node":"m1","address":"192.0.2.11"}
{"time":"2026-12-01T12:03:00Z","event":"installed","node":"m1","address":"192.0.2.11"}
`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func projectWith(t *testing.T, text string) (dir, path string) {
	dir = t.TempDir()
	path = filepath.Join(dir, Folder, fileName)
	check(t, os.Mkdir(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return dir, path
}

func mustOpen(t *testing.T, dir string) *Journal {
	j, err := Open(dir)
	check(t, err)
	t.Cleanup(func() { j.Close() })
	return j
}

func TestACutWriteLosesNoWholeLine(t *testing.T) {
	for size := range len(version1) {
		if size%7 != 0 && version1[size] != '\n' {
			continue
		}
		dir, path := projectWith(t, version1[:size])
		// A line that lacks only its line break is whole.
		whole := version1[:strings.LastIndexByte(version1[:size+1], '\n')+1]
		check(t, Append(dir, Event{Time: noon, Kind: Installed, Node: "w1"}))
		state, err := Read(dir)
		check(t, err)
		text, _ := os.ReadFile(path)
		if !strings.HasPrefix(string(text), whole) || state.Nodes["w1"].Installed.IsZero() ||
			state.Nodes["m1"].Delivered() != strings.Contains(whole, "released") {
			t.Fatalf("cut at %d:\n%s", size, text)
		}
	}
}

func TestDamageIsAnErrorAndIsLeftAlone(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(version1, `"released",`, "\x00", 1):  "netboot.jsonl:4: error: this line of the journal cannot be read",
		strings.Replace(version1, "released", "teleport", 1): "netboot.jsonl:4: error",
		strings.Replace(version1, `sion":1`, `sion":2`, 1):   "journals of version 1, not 2",
		strings.TrimPrefix(version1, `{"version":1}`+"\n"):   "netboot.jsonl:1: error",
	} {
		dir, path := projectWith(t, text)
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
		if after, _ := os.ReadFile(path); string(after) != text {
			t.Errorf("the file became:\n%s", after)
		}
	}
}

func TestADeletedJournalIsNotUsed(t *testing.T) {
	dir, path := projectWith(t, version1)
	j := mustOpen(t, dir)
	check(t, os.Remove(path))
	check(t, Append(dir))
	if _, _, err := j.Decide(func(*State) Decision { return Decision{} }); err == nil {
		t.Error("a journal that nobody else sees goes on deciding")
	}
}

func TestWritersDecideInTurn(t *testing.T) {
	dir := t.TempDir()
	var group sync.WaitGroup
	var releases atomic.Int32
	for range 6 {
		j := mustOpen(t, dir)
		group.Go(func() {
			for node := range 20 {
				_, written, err := j.Decide(func(s *State) (d Decision) {
					if name := fmt.Sprint(node); !s.Nodes[name].Delivered() {
						d.Event = Event{Time: noon, Kind: Released, Node: name, Address: address}
					}
					return d
				})
				if err != nil {
					t.Error(err)
				} else if written {
					releases.Add(1)
				}
			}
		})
	}
	group.Wait()
	if releases.Load() != 20 {
		t.Errorf("%d releases of 20 configs", releases.Load())
	}
}

func TestAFloodIsCounted(t *testing.T) {
	dir, path := projectWith(t, version1)
	j := mustOpen(t, dir)
	for range 500 {
		_, _, err := j.Decide(func(*State) Decision {
			return Decision{Event{Time: noon, Kind: Refused, Node: "m1", Address: address, Alarm: true}, true}
		})
		check(t, err)
	}
	check(t, j.Flush())
	text, _ := os.ReadFile(path)
	if strings.Count(string(text), "refused") != maxSimilar+1 || !strings.HasSuffix(string(text), `"repeats":490}`+"\n") {
		t.Errorf("the journal is:\n%s", text)
	}
}

func TestUnknownMachinesAreBounded(t *testing.T) {
	state, limiter, written := newState(), rateLimiter{}, 0
	for i := range 10 * maxUnknown {
		e := Event{Time: noon.Add(time.Duration(i)), Kind: Asked, Identity: netboot.Identity{Serial: fmt.Sprint(i)}}
		state.apply(e)
		if !limiter.suppress(e) {
			limiter.noteWritten(e)
			written++
		}
	}
	if _, latest := state.Unknown[fmt.Sprint(10*maxUnknown-1)]; !latest ||
		len(state.Unknown) > maxUnknown || written > maxUnknownKeysPerAddress+maxSimilar {
		t.Errorf("%d are kept (the latest: %t), and %d written", len(state.Unknown), latest, written)
	}
}

func TestAReinstallThatDoesNotHappenChangesNothing(t *testing.T) {
	at := func(hour int) time.Time { return noon.Add(time.Duration(hour) * time.Hour) }
	reinstall, reopen := Event{Time: at(2), Kind: Reinstall, Node: "m1",
		Until: at(4)}, Event{Time: at(2), Kind: Opened, Until: at(9)}
	for name, test := range map[string]struct {
		events    []Event
		now       time.Time
		installed bool
	}{
		"pending":         {[]Event{reinstall}, at(3), false},
		"lapsed":          {[]Event{reinstall, reopen}, at(5), true},
		"closed for all":  {[]Event{reinstall, {Time: at(2), Kind: Closed}, reopen}, at(3), true},
		"closed for it":   {[]Event{reinstall, {Time: at(2), Kind: Closed, Node: "m1"}, reopen}, at(3), true},
		"begun, and over": {[]Event{reinstall, {Time: at(3), Kind: Released, Node: "m1", Address: address}}, at(5), false},
	} {
		dir, _ := projectWith(t, version1)
		check(t, Append(dir, test.events...))
		state, err := Read(dir)
		check(t, err)
		if r := state.Of(&netboot.Machine{Name: "m1"}, test.now); r.Installed.IsZero() == test.installed ||
			r.Delivered() == (name == "pending") {
			t.Errorf("%s: %+v", name, r)
		}
	}
}
