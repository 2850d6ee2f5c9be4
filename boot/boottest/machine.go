package boottest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/qemu"
)

// machine is one node's virtual machine, through all its power cycles.
type machine struct {
	name            string
	node            *profiles.Node
	boot            Boot
	memoryMiB, cpus int
	hardware

	// Preparing the media sets these.
	installs            bool
	foreignImages       bool // it has some that are not Kubernetes' own
	programs, rebooters []string
	hostKey             string // empty for a pool

	console, journal *lineLog

	mu    sync.Mutex
	lives []*life
	// How far its disk has come.
	installed, provisioned bool
	uid                    string // of its Node, in the round that first saw it
}

func (m *machine) isLive() bool    { return m.boot != Disk && !m.installs }
func (m *machine) isWorker() bool  { return m.node.Role.Kubernetes && !m.node.Role.Master }
func (m *machine) downloads() bool { return m.node.Role.Payload == layers.PayloadDownload }

// life is a round: the time from a power-on to the machine's end.
type life struct {
	round  int
	cancel context.CancelFunc
	// turn, unless nil, is closed when the machine may start.
	turn <-chan struct{}
	// installing and provisions say whether it starts with the installer, and whether Ignition is to run.
	installing, provisions bool
	// booted is closed once the system, rather than the installer, is starting.
	booted chan struct{}
	done   chan struct{}
	ended  error // set before done is closed

	mu      sync.Mutex
	start   time.Time
	session *session            // the latest; nil at first
	stages  map[Stage]time.Time // those that the host saw, rather than the journal
}

// current returns the machine's latest life.
func (m *machine) current() *life {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lives[len(m.lives)-1]
}

// keepsUID reports whether the API has the same Node as in earlier rounds.
func (m *machine) keepsUID(uid string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.uid = cmp.Or(m.uid, uid)
	return m.uid == uid
}

func (l *life) latest() *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session
}

// age returns how long after the power-on something happened.
func (l *life) age(at time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return at.Sub(l.start)
}

func (l *life) over() bool { return isClosed(l.done) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// system waits for the boot that follows any installer's.
func (l *life) system(ctx context.Context) (*session, error) {
	select {
	case <-l.booted:
		return l.latest(), nil
	case <-l.done:
		return nil, errProbeGone
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// times returns when each stage was reached.
func (l *life) times() map[Stage]time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	times := maps.Clone(l.stages)
	if isClosed(l.booted) {
		maps.Copy(times, l.session.times())
	}
	return times
}

func (l *life) timeline() (events []Event) {
	times := l.times()
	for _, stage := range stageOrder {
		if at, ok := times[stage]; ok {
			events = append(events, Event{stage, seconds(l.age(at)), l.round})
		}
	}
	sortEvents(events)
	return events
}

func seconds(d time.Duration) float64 { return math.Round(d.Seconds()*10) / 10 }

var stageOrder = []Stage{
	StageInstall, StageKernel, StageIgnition, StageSwitchRoot, StageImages,
	StageMultiUser, StageKubelet, StageAPI, StageReady, StagePod, StageChecks,
}

// pending returns the first stage that the node should reach, and has not.
func (l *life) pending(role *profiles.Role) Stage {
	times := l.times()
	_, ready := times[StageReady]
	loads := false
	if s := l.latest(); s != nil {
		_, loads = s.unit("imgforge-images.service")
	}
	absent := map[Stage]bool{
		StageInstall: !l.installing, StageIgnition: !l.provisions, StageImages: !loads, StageAPI: !role.Master,
		StageKubelet: !role.Kubernetes || ready, // only its log tells, which a user may send elsewhere
		StageReady:   !role.Kubernetes, StagePod: !role.Kubernetes,
	}
	return stageOrder[slices.IndexFunc(stageOrder, func(stage Stage) bool {
		_, reached := times[stage]
		return !reached && !absent[stage]
	})]
}

// reach notes a stage that the host has seen.
func (c *Cluster) reach(m *machine, l *life, stage Stage) {
	l.mu.Lock()
	_, known := l.stages[stage]
	if !known {
		l.stages[stage] = time.Now()
	}
	l.mu.Unlock()
	if !known {
		c.announce(m, l, stage, time.Now())
	}
	if stage == StageAPI && !c.mastersLack(StageAPI) {
		c.startWorkers()
	}
}

func (c *Cluster) announce(m *machine, l *life, stage Stage, at time.Time) {
	c.notef("%5.0f s  %s%s: %s", l.age(at).Seconds(), m.name, roundSuffix(l.round), stage)
}

// newLife starts the machine's next round, which the caller must live.
func (m *machine) newLife(cancel context.CancelFunc) *life {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := &life{
		round: len(m.lives) + 1, start: time.Now(), cancel: cancel,
		installing: m.installs && !m.installed, provisions: m.isLive() || !m.provisioned,
		booted: make(chan struct{}), done: make(chan struct{}), stages: map[Stage]time.Time{},
	}
	m.lives = append(m.lives, l)
	return l
}

// live runs the machine until it ends or ctx is done. QEMU ends at each reboot,
// and starts again only for the installer's.
func (c *Cluster) live(ctx context.Context, m *machine, l *life) {
	defer close(l.done)
	defer l.cancel()
	if l.turn != nil {
		select {
		case <-l.turn:
		case <-ctx.Done():
			return
		}
		l.mu.Lock()
		l.start = time.Now()
		l.mu.Unlock()
	}
	l.ended = qemu.ErrRebooted
	if l.installing {
		l.ended = c.runSession(ctx, m, l, true)
	}
	if errors.Is(l.ended, qemu.ErrRebooted) {
		if l.installing {
			c.reach(m, l, StageInstall)
		}
		m.mu.Lock()
		m.installed, m.provisioned = m.installs, true
		m.mu.Unlock()
		l.ended = c.runSession(ctx, m, l, false)
	}
	switch {
	case ctx.Err() != nil: // the host cut the power
	case l.ended == nil:
		c.fail(m, l, l.latest().ending(CausePowerOff))
	case errors.Is(l.ended, qemu.ErrRebooted):
		c.fail(m, l, l.latest().ending(CauseReboot))
	default:
		c.alarm.raise(fmt.Errorf("%s: %w", m.name, l.ended))
	}
}
