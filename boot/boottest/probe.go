package boottest

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/internal/bash"
	"github.com/imgforge/imgforge/internal/lists"
)

//go:embed probe.sh
var probeScript string

// The names of the probe's virtio ports.
const (
	journalPort = "org.imgforge.journal"
	agentPort   = "org.imgforge.agent"
)

// emulatedCredential tells the probe that the machine is emulated.
const emulatedCredential = "imgforge.emulated"

// initrdUnit runs the probe in the initramfs. It must survive the switch to emergency mode, but stop before the switch
// to the real root, whose probe needs the port.
const initrdUnit = `[Unit]
Description=imgforge's probe in the initramfs
ConditionPathExists=/etc/initrd-release
DefaultDependencies=no
IgnoreOnIsolate=yes
Conflicts=initrd-switch-root.target
Before=initrd-switch-root.target systemd-udevd.service

[Service]
ExecStartPre=/usr/bin/bash /run/credentials/@system/imgforge.probe install
ExecStart=/usr/bin/bash /run/imgforge-probe/probe.sh journal
SuccessExitStatus=15 143
`

// systemUnit runs the probe in the real root. Its condition keeps it from starting when the initramfs reloads its
// units. It waits for the journal's flush, because a journalctl that starts sooner does not follow the journal to
// /var.
//
// env makes the probe unconfined under SELinux. A shell that systemd starts itself is initrc_t, from which ping, ip
// and nft enter domains that may not write to the file that takes their output.
const systemUnit = `[Unit]
ConditionPathExists=!/etc/initrd-release
Description=imgforge's probe (%[1]s)
DefaultDependencies=no
IgnoreOnIsolate=yes
After=systemd-journal-flush.service

[Service]
ExecStart=/usr/bin/env /usr/bin/bash /run/imgforge-probe/probe.sh %[1]s
Environment=HOME=/root
IgnoreSIGPIPE=no
OOMPolicy=continue
OOMScoreAdjust=-900
`

const wantsProbe = `[Unit]
Wants=imgforge-probe-journal.service imgforge-probe-agent.service
`

// probeCredentials returns the systemd credentials that start the probe, and
// that put more files, by path, in /run.
//
// Only the initramfs makes units of credentials, as Fedora's SELinux policy may
// keep the real root's generator from reading them. It hands over through /run.
func probeCredentials(more ...map[string]string) map[string]string {
	const units = "/run/systemd/system/"
	files := map[string]string{
		units + "imgforge-probe-journal.service": fmt.Sprintf(systemUnit, "journal"),
		units + "imgforge-probe-agent.service":   fmt.Sprintf(systemUnit, "agent"),
		units + "sysinit.target.d/imgforge.conf": wantsProbe,
	}
	for _, extra := range more {
		maps.Copy(files, extra)
	}
	credentials := map[string]string{
		"imgforge.probe": probeScript,
		"systemd.extra-unit.imgforge-probe-initrd.service": initrdUnit,
		"systemd.unit-dropin.initrd.target":                "[Unit]\nWants=imgforge-probe-initrd.service\n",
	}
	for i, path := range slices.Sorted(maps.Keys(files)) {
		credentials["imgforge.file."+strconv.Itoa(i)] = path + "\n" + files[path]
	}
	return credentials
}

// shell runs a bash script as root on a node, and returns all that it printed.
// The error is an exitError if the script ran and failed.
type shell func(ctx context.Context, script string) (string, error)

type exitError int

func (e exitError) Error() string { return "exit status " + strconv.Itoa(int(e)) }

func exited(err error) bool {
	_, ok := errors.AsType[exitError](err)
	return ok
}

var errProbeGone = errors.New("the machine is off")

// agent is the host's end of `probe.sh agent`.
type agent struct {
	conn        io.Writer
	ready, gone chan struct{}
	sending     sync.Mutex

	mu      sync.Mutex
	lastID  int
	pending map[string]*answer
}

type answer struct {
	output []byte
	status int
	done   chan struct{}
}

// maxAnswer is above what the probe sends, and bounds what a guest can make the host keep.
const maxAnswer = 2 << 20

// newAgent reads from conn until that ends.
func newAgent(conn io.ReadWriter) *agent {
	a := &agent{conn: conn, ready: make(chan struct{}), gone: make(chan struct{}), pending: map[string]*answer{}}
	go func() {
		defer close(a.gone)
		greet := sync.OnceFunc(func() { close(a.ready) })
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if id, rest, ok := strings.Cut(lines.Text(), " "); ok {
				a.receive(id, rest)
			} else if id == "ready" {
				greet()
			}
		}
	}()
	return a
}

func (a *agent) receive(id, text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	waiting := a.pending[id]
	if waiting == nil {
		return
	}
	if status, last := strings.CutPrefix(text, "="); last {
		var err error
		if waiting.status, err = strconv.Atoi(status); err != nil {
			waiting.status = -1
		}
		delete(a.pending, id)
		close(waiting.done)
	} else if chunk, err := base64.StdEncoding.DecodeString(text); err == nil && len(waiting.output) < maxAnswer {
		waiting.output = append(waiting.output, chunk...)
	}
}

// run implements shell. It waits for the probe to start.
func (a *agent) run(ctx context.Context, script string) (string, error) {
	if strings.ContainsRune(script, 0) {
		return "", errors.New("a script cannot hold a NUL")
	}
	if err := a.await(ctx, a.ready); err != nil {
		return "", err
	}
	waiting := &answer{done: make(chan struct{})}
	a.mu.Lock()
	a.lastID++
	id := strconv.Itoa(a.lastID)
	a.pending[id] = waiting
	a.mu.Unlock()
	go func() { // The write blocks if the guest hangs.
		a.sending.Lock()
		defer a.sending.Unlock()
		_, _ = io.WriteString(a.conn, id+"\x00"+script+"\x00") // If this fails, so does the reader.
	}()
	if err := a.await(ctx, waiting.done); err != nil {
		return "", err
	}
	if waiting.status != 0 {
		return string(waiting.output), exitError(waiting.status)
	}
	return string(waiting.output), nil
}

func (a *agent) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-a.gone:
		return errProbeGone
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// command returns a line for bash in which every word stays as it is.
func command(words ...string) string {
	return strings.Join(lists.Map(words, bash.AlwaysQuote), " ")
}
