package boottest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imgforge/imgforge/internal/lists"
)

// maxEntries bounds what is remembered of a machine that runs for days.
const maxEntries = 30_000

// history is what one boot's journal has told so far. Its methods may be called at the same time.
type history struct {
	mu      sync.Mutex
	changed chan struct{} // closed and replaced with each entry
	entries []entry
	seen    map[entry]bool // the real root's probe sends the initramfs's entries again

	boot string // the ID, without dashes
	// kernelStart is the kernel's start by the host's clock, worked out from the entry that arrived with the least
	// delay.
	kernelStart time.Time
	stages      map[Stage]time.Duration // from the kernel's start
	units       map[string]*unitHistory
	denied      []denial // each kind once, the latest last
}

type unitHistory struct {
	begun     time.Duration // its latest start
	failures  int
	quick     int // the failures in a row that followed closely on a start
	lastFault time.Time
}

// quickFailure is how soon after its start a unit must fail for that to count towards a crash loop. A kubelet gives up
// on an absent API only after minutes.
const quickFailure = time.Minute

func newHistory() *history {
	return &history{changed: make(chan struct{}), seen: map[entry]bool{},
		stages: map[Stage]time.Duration{}, units: map[string]*unitHistory{}}
}

// add reports whether the entry is new, and the stages that it shows to be reached.
func (h *history) add(e entry, now time.Time) (isNew bool, reached []Stage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seen[e] || configDump.MatchString(e.String()) {
		return false, nil
	}
	if e.inInitrd() && len(h.seen) < maxEntries {
		h.seen[e] = true
	}
	if len(h.entries) == 2*maxEntries {
		h.entries = slices.Clone(last(h.entries, maxEntries))
	}
	h.entries = append(h.entries, e)
	if h.boot == "" {
		h.boot, h.stages[StageKernel], reached = string(e.Boot), 0, []Stage{StageKernel}
	}
	if start := now.Add(-e.uptime()); h.kernelStart.IsZero() || start.Before(h.kernelStart) {
		h.kernelStart = start
	}
	h.noteUnit(e, now)
	h.noteDenial(e)
	for _, stage := range stagesOf(e) {
		if _, known := h.stages[stage]; !known {
			h.stages[stage], reached = e.uptime(), append(reached, stage)
		}
	}
	close(h.changed)
	h.changed = make(chan struct{})
	return true, reached
}

var stageOfUnit = map[field]Stage{
	"ignition-files.service":  StageIgnition,
	"imgforge-images.service": StageImages,
	"multi-user.target":       StageMultiUser,
}

func stagesOf(e entry) (stages []Stage) {
	// The real root's journal reads the kernel's buffer from where the initramfs's stopped.
	if e.Scope == "system" {
		stages = append(stages, StageSwitchRoot)
	}
	if stage, ok := stageOfUnit[e.Unit]; ok && e.fromSystemd() && e.ID == idJobDone && e.JobResult == "done" {
		stages = append(stages, stage)
	}
	if e.concerns(kubeletUnit) && strings.Contains(string(e.Message), `"Started kubelet"`) {
		stages = append(stages, StageKubelet)
	}
	return stages
}

func (h *history) noteUnit(e entry, now time.Time) {
	if !e.fromSystemd() || e.ID != idJobBegun && e.ID != idJobDone && e.ID != idUnitFailed {
		return
	}
	if strings.Contains(string(e.Message), " skipped") { // A condition kept the unit from starting.
		return
	}
	u := h.units[string(e.Unit)]
	if u == nil {
		u = &unitHistory{}
		h.units[string(e.Unit)] = u
	}
	if e.ID != idUnitFailed {
		u.begun = e.uptime()
		return
	}
	u.failures, u.quick, u.lastFault = u.failures+1, u.quick+1, now
	if e.uptime()-u.begun > quickFailure {
		u.quick = 0
	}
}

func (h *history) bootID() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.boot
}

// unit returns a unit's history, and whether it was ever started.
func (h *history) unit(name string) (unitHistory, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if u := h.units[name]; u != nil {
		return *u, true
	}
	return unitHistory{}, false
}

// unitsWithFailures returns the units that have failed at some time, by name.
func (h *history) unitsWithFailures() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, u := range h.units {
		if u.failures > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// times returns when each stage was reached, by the host's clock.
func (h *history) times() map[Stage]time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	times := map[Stage]time.Time{}
	for stage, uptime := range h.stages {
		times[stage] = h.kernelStart.Add(uptime)
	}
	return times
}

// await waits until done returns true. done is called after each new entry, and may call h's methods.
func (h *history) await(ctx context.Context, done func() bool) error {
	for {
		h.mu.Lock()
		changed := h.changed
		h.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// latest returns the last n entries that match, the oldest first.
func (h *history) latest(n int, match func(entry) bool) (found []entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range slices.Backward(h.entries) {
		if match(e) {
			found = append(found, e)
			if len(found) == n {
				break
			}
		}
	}
	slices.Reverse(found)
	return found
}

// lines is like latest, as text.
func (h *history) lines(n int, match func(entry) bool) []string {
	return lists.Map(h.latest(n, match), entry.String)
}

func (h *history) linesOf(unit string) []string {
	return h.lines(maxLines, func(e entry) bool { return e.concerns(unit) })
}

func (h *history) mentions(text string) []string {
	return h.lines(8, func(e entry) bool { return strings.Contains(string(e.Message), text) })
}

func anyEntry(entry) bool { return true }
