package boottest

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"
)

// session is one boot of a machine.
type session struct {
	*watcher
	console *lineLog
}

// guest is a running machine with the host's ends of its probe's ports, which end with it.
type guest struct {
	vm             virtualMachine
	journal, agent io.ReadWriteCloser
}

// virtualMachine is a *qemu.VM.
type virtualMachine interface {
	Await(context.Context, *regexp.Regexp) ([]string, error)
	Wait(context.Context) error
}

// runSession boots the machine once, and returns how that ended, as qemu.VM.Wait does.
func (c *Cluster) runSession(ctx context.Context, m *machine, l *life, installing bool) error {
	s := &session{console: m.console, watcher: &watcher{
		history: newHistory(), installing: installing, mayPull: m.downloads(),
		rebooters: m.rebooters, quorumAwaited: c.quorumAwaited,
	}}
	header := fmt.Sprintf("-- imgforge: power-on %d%s --\n", l.round, map[bool]string{true: ", installer"}[installing])
	for _, log := range []*lineLog{m.console, m.journal} {
		_, _ = io.WriteString(log, header)
	}
	g, err := c.launch(ctx, m)
	if err != nil {
		return err
	}
	defer g.journal.Close()
	defer g.agent.Close()
	s.run = newAgent(g.agent).run
	l.mu.Lock()
	l.session = s
	if !installing && !isClosed(l.booted) {
		close(l.booted)
	}
	l.mu.Unlock()

	watching, stop := context.WithCancel(ctx)
	var inquiries sync.WaitGroup
	defer inquiries.Wait()
	defer stop()
	pursue := func(ask inquiry) { inquiries.Go(func() { c.fail(m, l, ask(watching)) }) }
	pursue(func(ctx context.Context) *Failure { return s.watchConsole(ctx, g.vm) })
	pursue(func(ctx context.Context) *Failure { return s.watchSilence(ctx, c.patience()) })
	readJournal(g.journal, func(e entry) {
		isNew, reached := s.add(e, time.Now())
		if !isNew {
			return
		}
		fmt.Fprintln(m.journal, strings.ReplaceAll(redact(e.String()), "\n", "\n\t"))
		for _, stage := range reached {
			if !installing && stage == StageKernel { // when that was, only later entries tell
				c.notef("%5.0f s  %s%s: in the initramfs", l.age(time.Now()).Seconds(), m.name, roundSuffix(l.round))
			} else if !installing {
				c.announce(m, l, stage, s.times()[stage])
			}
		}
		if verdict, ask := s.judge(e); verdict != nil {
			c.fail(m, l, verdict)
		} else if ask != nil {
			pursue(ask)
		}
	})
	return g.vm.Wait(context.WithoutCancel(ctx)) // ctx ends the machine
}

// What firmware, boot loaders and the kernel say when they give up, and the OS when it is up.
const noBootSigns = `No bootable (device|option)|UEFI Interactive Shell|Entering rescue mode|` +
	`Failed to boot both default and fallback|error: you need to load the kernel`

var (
	noBoot      = regexp.MustCompile(noBootSigns)
	consoleSign = regexp.MustCompile(noBootSigns +
		`|Oops: int3|Kernel panic - not syncing|[eE]mergency mode|Reached target .*Multi-User`)
)

// journalLag is how far the journal may be behind the console.
const journalLag = time.Minute

// watchConsole catches what comes before the probe, or keeps it from working.
func (s *session) watchConsole(ctx context.Context, vm virtualMachine) *Failure {
	match, err := vm.Await(ctx, consoleSign)
	switch {
	case err != nil:
		return nil
	case noBoot.MatchString(match[0]):
		return failure(checkOneBoot, CauseNoBoot, s.console.tail(), "the machine found nothing that it could boot")
	case strings.HasPrefix(match[0], "Oops"), strings.HasPrefix(match[0], "Kernel panic"):
		return failure(checkOneBoot, CausePanic, s.console.tail(), "the kernel panicked")
	case !pause(ctx, journalLag):
		return nil
	case strings.HasSuffix(match[0], "mode"): // the journal has explained it by now, if it can
		return failure(checkUnits, CauseEmergency, s.console.tail(), "the machine is in emergency mode")
	case s.bootID() == "":
		return failure(checkOneBoot, CauseNoBoot, s.console.tail(),
			"the machine booted, but the probe did not start: it needs systemd 256 or later in the initramfs")
	}
	if _, err := vm.Await(ctx, regexp.MustCompile(`Kernel panic - not syncing`)); err == nil {
		return failure(checkOneBoot, CausePanic, s.console.tail(), "the kernel panicked")
	}
	return nil
}

// watchSilence is for media without a serial console, on which a failed boot says nothing.
func (s *session) watchSilence(ctx context.Context, limit time.Duration) *Failure {
	if pause(ctx, limit) && s.bootID() == "" {
		return failure(checkOneBoot, CauseNoBoot, s.console.tail(),
			"the machine has not reached its initramfs after %s; it may need more --memory", limit)
	}
	return nil
}

// pause reports whether the time passed before ctx was done.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// ending explains the machine's own end.
func (s *session) ending(cause Cause) *Failure {
	if s.bootID() == "" {
		return failure(checkOneBoot, CauseNoBoot, s.console.tail(), "the machine stopped before it reached its initramfs")
	}
	return s.shutdown(cause)
}
