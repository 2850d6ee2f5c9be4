package boottest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// alarm holds the first *Failure, or trouble of the host's, that nobody has taken yet.
type alarm chan error

func (a alarm) raise(err error) {
	select {
	case a <- err:
	default:
	}
}

// fail raises f, if there is one, as the machine's.
func (c *Cluster) fail(m *machine, l *life, f *Failure) {
	if f != nil {
		c.alarm.raise(place(m, l, f))
	}
}

func place(m *machine, l *life, f *Failure) *Failure {
	f.Node, f.Round, f.Stage = m.name, l.round, l.pending(m.node.Role)
	if s := l.latest(); s != nil && f.Check != checkSELinux {
		f.Lines = append(f.Lines, s.denialsBehind(f)...)
	}
	return f
}

// trial is one machine's part in a Verify.
type trial struct {
	machine *machine
	life    *life
	subject *subject
	// phases are the checks to run; no machine starts the second until all have passed the first.
	phases  [2][]check
	results []Check
	// unfinished is the check that was under way when the time ran out, and problem what it was waiting for.
	unfinished string
	problem    error
}

var errTimeout = errors.New("the time ran out")

// Verify runs every check on the machines that are on, and returns at the first
// failure. The report covers earlier calls too. An error is the host's, not the nodes'.
func (c *Cluster) Verify(ctx context.Context) (*Report, error) {
	trials := c.trials()
	running, stop := context.WithTimeoutCause(ctx, c.options.timeout(), errTimeout)
	defer stop()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for phase := range 2 {
			var all sync.WaitGroup
			for _, t := range trials {
				all.Go(func() { c.runChecks(running, t, phase) })
			}
			all.Wait()
		}
	}()
	var outcome error
	select {
	case outcome = <-c.alarm:
	case <-finished:
		select {
		case outcome = <-c.alarm:
		default:
		}
	}
	stop()
	<-finished
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if outcome == nil {
		outcome = c.overdue(ctx, trials)
	}
	f, failed := errors.AsType[*Failure](outcome)
	if outcome != nil && !failed {
		return nil, outcome
	}
	for _, t := range trials {
		if t.subject.kube != nil && !failed { // after a failure it is evidence
			t.subject.kube.removePod(ctx)
		}
	}
	return c.record(trials, f), nil
}

func (c *Cluster) trials() (trials []*trial) {
	var members []*subject
	tag := strings.ToLower(rand.Text()[:8]) // no earlier pod's status can be taken for a new one's
	for _, m := range c.poweredOn() {
		l := m.current()
		s := &subject{
			node: m.node, provisions: l.provisions, installed: l.installing, programs: m.programs, patience: c.patience(),
			contacts: func() []Contact { return c.contacts(m.name) },
			reached:  func(stage Stage) { c.reach(m, l, stage) },
		}
		if m.node.Role.Kubernetes {
			s.kube = &kubeSubject{
				settings: c.project.Kubernetes, pause: c.pause, api: c.api,
				observer: c.observer, own: c.apiServers[m.name], keepsUID: m.keepsUID,
				noNetwork: c.project.Kubernetes.CNI == "none" && len(c.project.Addons) == 0,
				pod:       fmt.Sprintf("imgforge-test-%s-%d", tag, len(members)),
			}
			members = append(members, s)
		}
		t := &trial{machine: m, life: l, subject: s}
		t.phases[0], t.phases[1] = s.checks(c.options.UntilReady)
		for _, check := range slices.Concat(t.phases[:]...) {
			t.results = slices.DeleteFunc(t.results, func(c Check) bool { return c.Name == check.name })
			t.set(check.name, Skipped, notReached)
		}
		trials = append(trials, t)
	}
	listed := 0
	for _, n := range c.project.Nodes {
		if n.Role.Kubernetes {
			listed++
		}
	}
	for i, s := range members {
		s.kube.partial = len(members) < listed
		if next := members[(i+1)%len(members)]; next != s {
			s.kube.peer, s.kube.peerPod = next.node.Output(), next.kube.pod
		}
	}
	return trials
}

func (t *trial) set(name string, status Status, detail string) {
	if i := slices.IndexFunc(t.results, func(c Check) bool { return c.Name == name }); i >= 0 {
		t.results[i].Status, t.results[i].Detail = status, shown(detail)
	} else {
		t.results = append(t.results, Check{name, t.machine.name, t.life.round, status, shown(detail)})
	}
}

func (c *Cluster) runChecks(ctx context.Context, t *trial, phase int) {
	for _, check := range t.phases[phase] {
		if t.unfinished != "" {
			return
		}
		detail, err := t.run(ctx, check)
		reason, skipped := errors.AsType[skip](err)
		f, failed := errors.AsType[*Failure](err)
		switch {
		case err == nil:
			t.set(check.name, Passed, detail)
			continue
		case skipped:
			t.set(check.name, Skipped, string(reason))
			continue
		case failed:
			place(t.machine, t.life, f)
			if phase == 1 {
				f.Stage = StageChecks // whichever stages this test left out
			}
			c.alarm.raise(f)
		case errors.Is(err, errProbeGone):
			<-t.life.done // which raises the reason, unless the host cut the power
			c.alarm.raise(fmt.Errorf("%s: %w", t.machine.name, err))
		case ctx.Err() == nil:
			c.alarm.raise(fmt.Errorf("checking %s on %s: %w", check.name, t.machine.name, err))
		}
		t.unfinished, t.problem = check.name, err
	}
}

func (t *trial) run(ctx context.Context, check check) (string, error) {
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if t.subject.history == nil {
		s, err := t.life.system(ctx)
		if err != nil {
			return "", err
		}
		t.subject.history, t.subject.run = s.history, s.run
	}
	// The agent can be ahead of the journal, which tells the boot's ID.
	if err := t.subject.await(ctx, func() bool { return t.subject.bootID() != "" }); err != nil {
		return "", err
	}
	return check.run(ctx)
}

// overdue returns nil if every check finished. Otherwise it blames the machine
// that is furthest behind, as the others may only be waiting for it.
func (c *Cluster) overdue(ctx context.Context, trials []*trial) error {
	late := slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return t.unfinished == "" })
	if len(late) == 0 {
		return nil
	}
	progress := func(t *trial) int {
		if t.life.turn != nil && !isClosed(t.life.turn) {
			return len(stageOrder) // it is waiting for the masters
		}
		return slices.Index(stageOrder, t.life.pending(t.machine.node.Role))
	}
	t := slices.MinFunc(late, func(a, b *trial) int { return progress(a) - progress(b) })
	reason := ""
	if waiting, ok := errors.AsType[unfinished](t.problem); ok {
		reason = ": " + waiting.Error()
	}
	return place(t.machine, t.life, failure(t.unfinished, CauseTimeout, t.explainDelay(ctx),
		"the check %s was not done after %s%s", t.unfinished, c.options.timeout(), reason))
}

// explainDelay returns the node's latest errors, and the units that it is still starting.
func (t *trial) explainDelay(ctx context.Context) []string {
	s := t.life.latest()
	if s == nil || s.bootID() == "" {
		return t.machine.console.tail()
	}
	if _, switched := s.times()[StageSwitchRoot]; !switched {
		return s.lines(mostLines, anyEntry)
	}
	lines := s.lines(12, entry.isError)
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	jobs, _ := s.run(ctx, "systemctl list-jobs --no-legend --full") // the errors are enough without it
	for _, job := range lastLines(jobs) {
		if words := strings.Fields(job); len(words) == 4 && words[3] == "running" {
			lines = slices.Concat(lines, []string{"still starting: " + words[1]}, last(s.linesOf(words[1]), 4))
		}
	}
	if len(lines) == 0 {
		return s.lines(8, anyEntry)
	}
	return lines
}

// record adds a Verify's results to those before it, and returns the report of them all.
func (c *Cluster) record(trials []*trial, f *Failure) *Report {
	for _, t := range trials {
		if f != nil && f.Node == t.machine.name {
			t.set(f.Check, Failed, f.Message)
		}
		c.checks = append(slices.DeleteFunc(c.checks, func(old Check) bool {
			return old.Node == t.machine.name && old.Round == t.life.round && old.Status != Failed
		}), t.results...)
	}
	if c.failure == nil {
		c.failure = f
	}
	r := &Report{
		Version: reportVersion, Passed: c.failure == nil, Accelerator: c.options.Accelerator,
		Checks: slices.Clone(c.checks), Failure: c.failure, Contacts: []Contact{}, Denials: []Denial{},
	}
	for _, m := range c.machines {
		n := Node{
			Name: m.name, Role: m.node.Role.Name, Boot: m.boot,
			Firmware: map[bool]string{false: "bios", true: "uefi"}[c.options.UEFI],
			Console:  c.logPath(m, "console"), Journal: c.logPath(m, "journal"), Timeline: []Event{},
		}
		m.mu.Lock()
		for _, l := range m.lives {
			n.Timeline = append(n.Timeline, l.timeline()...)
			r.Denials = append(r.Denials, l.denials(m.name)...)
			r.Duration = max(r.Duration, seconds(l.age(time.Now())))
		}
		m.mu.Unlock()
		r.Nodes, r.Contacts = append(r.Nodes, n), append(r.Contacts, c.contacts(m.name)...)
	}
	return r
}
