package boottest

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	kubeletUnit = "kubelet.service"
	applyUnit   = "imgforge-apply.service"
	countMeUnit = "rpm-ostree-countme.service"
)

// watcher judges a boot by its journal, so that a test fails once the evidence is there.
type watcher struct {
	*history
	run shell
	// installing marks the installer's boot, which is to end in a reboot.
	installing bool
	mayPull    bool
	// rebooters are the units of the node's config that could ask for a reboot.
	rebooters []string
	// quorumAwaited reports whether the control plane may be failing only for want of another master.
	quorumAwaited func() bool

	// Only judge uses these.
	shuttingDown bool
	backOffs     map[container][]string
	etcdFailures int
}

// inquiry asks the node about something suspicious, and returns nil if it was harmless.
type inquiry func(context.Context) *Failure

// judge looks at each new entry, in order. It returns a failure, an inquiry, or mostly neither.
func (w *watcher) judge(e entry) (*Failure, inquiry) {
	if w.shuttingDown { // units fail on the way down
		return nil, nil
	}
	if cause, found := shutdownIn(e, w.bootID()); found {
		w.shuttingDown = true
		if w.installing && cause == CauseReboot {
			return nil, nil
		}
		return w.shutdown(cause), nil
	}
	switch {
	case e.fromSystemd() && e.ID == idUnitFailed:
		return w.unitFailed(e)
	case e.fromSystemd() && (e.Unit == "emergency.target" || e.Unit == "emergency.service") &&
		(e.ID == idJobDone || e.ID == idJobBegun):
		return w.emergency(), nil
	case e.Identifier == "ignition":
		return w.fetching(e), nil
	}
	if image := w.pullIn(e); image != "" {
		format := "the image %s is not preloaded, so the node tried to pull it"
		if w.mayPull {
			format = "the node cannot pull the image %s"
		}
		return failure(checkNoRegistry, CauseImagePull, w.mentions(image), format, image), nil
	}
	if e.concerns(kubeletUnit) {
		return w.firstStart(e), w.backOff(e)
	}
	return nil, nil
}

// etcdFailed is what a master's etcd.sh says before it tries again, which it does for ever and before the kubelet starts.
const etcdFailed = "etcd did not start"

func (w *watcher) firstStart(e entry) *Failure {
	if !strings.HasPrefix(string(e.Message), etcdFailed) {
		return nil
	}
	w.etcdFailures++
	if w.etcdFailures < crashLoop {
		return nil
	}
	return failure(checkAPI, CauseCrashLoop, w.linesOf(kubeletUnit), "etcd's first start keeps failing")
}

var (
	// What systemd says as it acts by itself, as for a unit's SuccessAction.
	ownShutdown = regexp.MustCompile(`^(?i:(forcibly )?(soft-)?(rebooting|powering off|halting))\b`)
	// Unlike logind before 258, systemd names whoever asks it.
	requested = regexp.MustCompile(`^(?i:reboot|soft-reboot|kexec|poweroff|halt)\S* requested from client PID.*\(unit ([^)]+)\)`)
	actionOf  = regexp.MustCompile(`: unit (\S+) (succeeded|failed)`)
)

func shutdownIn(e entry, boot string) (Cause, bool) {
	text := strings.ToLower(string(e.Message))
	switch {
	case string(e.Boot) != boot: // by kexec, which QEMU does not see
		return CauseReboot, true
	case e.ID != idShutdown && !(e.fromSystemd() && ownShutdown.MatchString(text)):
		return "", false
	case strings.Contains(text, "reboot"):
		return CauseReboot, true
	}
	return CausePowerOff, true
}

// shutdown explains a reboot or a power-off.
func (w *watcher) shutdown(cause Cause) *Failure {
	act := map[Cause]string{CauseReboot: "rebooted", CausePowerOff: "powered off"}[cause]
	unit, certain := w.requester()
	lines := w.lines(8, anyEntry)
	if unit == "" {
		return failure(checkOneBoot, cause, lines, "the machine %s", act)
	}
	lines = slices.Concat(slices.DeleteFunc(last(w.linesOf(unit), 8),
		func(line string) bool { return slices.Contains(lines, line) }), lines)
	if !certain {
		return failure(checkOneBoot, cause, lines, "the machine %s; the last service to start was %s", act, unit)
	}
	return failure(checkOneBoot, cause, lines, "%s %s the machine", unit, act)
}

// requester names the unit that ended the boot: the one that systemd names, or
// else the latest of those whose config says so, or else the latest of all.
func (w *watcher) requester() (unit string, certain bool) {
	for _, e := range slices.Backward(w.latest(200, anyEntry)) {
		if match := requested.FindStringSubmatch(string(e.Message)); match != nil && match[1] != "systemd-logind.service" {
			return match[1], true
		}
		if match := actionOf.FindStringSubmatch(string(e.Message)); match != nil && ownShutdown.MatchString(string(e.Message)) {
			return match[1], true
		}
	}
	starts := w.latest(mostEntries, func(e entry) bool {
		return e.fromSystemd() && (e.ID == idJobBegun || e.ID == idJobDone) && strings.HasSuffix(string(e.Unit), ".service") &&
			!strings.Contains(string(e.Message), " skipped")
	})
	for _, e := range slices.Backward(starts) {
		// The last is the unit in which Fedora CoreOS reboots for changed kernel arguments.
		if name := string(e.Unit); slices.Contains(w.rebooters, name) || name == "coreos-kargs-reboot.service" {
			return name, true
		} else if unit == "" && !strings.HasPrefix(name, "systemd-") {
			unit = name
		}
	}
	return unit, false
}

// A unit is in a crash loop after this many quick failures, or twice as many of any kind.
const crashLoop = 3

// excused reports a unit whose failure says nothing of the node: Fedora's timers
// for counting users and for firmware need the internet, and a scope is a container's or a session's.
func excused(unit string) bool {
	return unit == countMeUnit || unit == "fwupd-refresh.service" || strings.HasSuffix(unit, ".scope")
}

func (w *watcher) unitFailed(e entry) (*Failure, inquiry) {
	unit := string(e.Unit)
	switch u, _ := w.unit(unit); {
	case excused(unit):
		return nil, nil
	case e.inInitrd() && strings.HasPrefix(unit, "ignition-"):
		return failure(checkIgnition, CauseIgnition, w.linesOf(unit), "Ignition failed in %s%s", unit, w.ignitionReason()), nil
	case e.inInitrd(): // it matters if emergency mode follows, or if it is still failed at the end
		return nil, nil
	case u.quick >= crashLoop || u.failures >= 2*crashLoop:
		return failure(checkUnits, CauseCrashLoop, w.linesOf(unit), "%s keeps failing%s", unit, w.lastWords(unit)), nil
	}
	return nil, func(ctx context.Context) *Failure {
		// The journal does not say whether systemd will restart it.
		if state, _ := w.run(ctx,
			command("systemctl", "show", "--value", "--property=ActiveState", "--", unit)); strings.TrimSpace(state) != "failed" {
			return nil
		}
		return w.failedUnit(unit)
	}
}

func (h *history) failedUnit(unit string) *Failure {
	return failure(checkUnits, CauseUnitFailed, h.linesOf(unit), "%s failed%s", unit, h.lastWords(unit))
}

// lastWords returns a colon and the last thing that the unit itself said, if anything.
func (h *history) lastWords(unit string) string {
	for _, e := range h.latest(1, func(e entry) bool { return e.concerns(unit) && !e.fromSystemd() }) {
		return ": " + string(e.Message)
	}
	return ""
}

func (h *history) ignitionReason() string {
	const lead = "Ignition failed: "
	for _, e := range h.latest(1, func(e entry) bool { return strings.Contains(string(e.Message), lead) }) {
		_, reason, _ := strings.Cut(string(e.Message), lead)
		return ": " + reason
	}
	return ""
}

func (w *watcher) emergency() *Failure {
	for _, e := range w.latest(1, func(e entry) bool { return e.fromSystemd() && e.ID == idUnitFailed }) {
		unit := string(e.Unit)
		return failure(checkUnits, CauseEmergency, w.linesOf(unit),
			"the machine is in emergency mode, as %s failed%s", unit, w.lastWords(unit))
	}
	// As when a device never appears.
	lines := w.lines(mostLines, func(e entry) bool { return e.isError() || e.JobResult != "" && e.JobResult != "done" })
	return failure(checkUnits, CauseEmergency, lines, "the machine is in emergency mode")
}

var fetchAttempt = regexp.MustCompile(`(?:GET|HEAD) (\S+): attempt #(\d+)$`)

// Ignition tries for ever, every 5 s at last. By this attempt the network has had a minute to come up.
const hopelessAttempt = 16

func (w *watcher) fetching(e entry) *Failure {
	match := fetchAttempt.FindStringSubmatch(string(e.Message))
	if match == nil || match[2] != strconv.Itoa(hopelessAttempt) {
		return nil
	}
	lines := w.lines(6, func(e entry) bool { return e.Identifier == "ignition" })
	return failure(checkIgnition, CauseIgnition, lines, "Ignition cannot fetch %s", match[1])
}

var (
	// As containerd, CRI-O and podman start a pull.
	pullBegun = regexp.MustCompile(`(?:PullImage \\"|Pulling image: |Trying to pull )([^\s"\\]+?)(?:\\"|"|\.\.\.|$)`)
	// As the kubelet gives up on one.
	pullFailed = regexp.MustCompile(
		`(?:Back-off pulling image|failed to get sandbox image|ErrImageNeverPull: \\*"Container image) \\*"([^\s"\\]+)`)
)

// pullIn returns the image whose pull, or failed pull, the entry shows.
func (w *watcher) pullIn(e entry) string {
	match := pullFailed.FindStringSubmatch(string(e.Message))
	if match == nil && !w.mayPull {
		match = pullBegun.FindStringSubmatch(string(e.Message))
	}
	if match == nil {
		return ""
	}
	return match[1]
}
