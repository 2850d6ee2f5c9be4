package boottest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/qemu/vnet"
)

// Cluster is a project's machines on their private network. Exec and API may be
// called at any time; the other methods, one at a time.
type Cluster struct {
	options  Options
	project  *profiles.Project
	machines []*machine // the masters first
	pause    string     // the image
	ctx      context.Context
	cleanups []func() // Close runs them, the last first

	network *vnet.Network
	// launch starts a machine's QEMU, which ends with ctx.
	launch func(context.Context, *machine) (guest, error)
	// attempts returns what the guests have tried to reach.
	attempts func() []vnet.Attempt
	site     *site
	server   bootServer
	relays   relayLog
	// standIns maps a mirror on loopback to where guests reach it.
	standIns map[string]string
	// endpoint lists the addresses at which the host tries the API, in order.
	endpoint   []string
	api        *apiClient            // the endpoint, as the administrator
	observer   *apiClient            // the same, as one who needs no role binding
	apiServers map[string]*apiClient // by master

	hostCPUs int
	// startWorkers powers on those that were held back.
	startWorkers func()

	alarm   alarm
	checks  []Check
	failure *Failure

	mu  sync.Mutex
	off map[*machine]bool // those whose power the host has cut
}

// Start builds whatever media are missing, and powers the machines on. They run
// until Close is called, ctx is done, or this process ends. If the input is at
// fault, the error is a diag.List.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c := newCluster(ctx, options)
	c.launch = c.startQEMU
	c.attempts = func() []vnet.Attempt { return append(c.network.Attempts(), c.relays.all()...) }
	if err := c.prepare(); err != nil {
		c.Close()
		return nil, err
	}
	for _, m := range c.machines {
		c.notef("booting %s from %s, with %d MiB and %d CPU", m.name, m.source(), m.memoryMiB, m.cpus)
	}
	c.powerOn(c.machines...)
	return c, nil
}

func newCluster(ctx context.Context, options Options) *Cluster {
	if options.Progress == nil {
		options.Progress = io.Discard
	}
	ctx, cancel := context.WithCancel(ctx)
	return &Cluster{
		options: options, ctx: ctx, cleanups: []func(){cancel}, hostCPUs: runtime.GOMAXPROCS(0), startWorkers: func() {},
		alarm: make(alarm, 1), off: map[*machine]bool{}, apiServers: map[string]*apiClient{},
	}
}

func (m *machine) source() string {
	switch {
	case m.installs:
		return string(m.boot) + ", installing"
	case m.isLive():
		return string(m.boot) + ", live"
	}
	return "a disk"
}

// Close cuts the power, and removes the disks. The logs stay.
func (c *Cluster) Close() {
	for _, m := range c.poweredOn() {
		c.powerOff(m)
	}
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
	c.cleanups = nil
}

func (c *Cluster) onClose(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

func (c *Cluster) notef(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprintf(c.options.Progress, format+"\n", args...)
}

// patience is how long something may take that is a small part of a boot.
func (c *Cluster) patience() time.Duration { return max(c.options.timeout()/5, 2*time.Minute) }

func (c *Cluster) logPath(m *machine, kind string) string {
	return filepath.Join(c.options.LogDir, m.name+"."+kind+".log")
}

// openLogs also removes the last test's reports, which must not pass for this one's.
func (c *Cluster) openLogs() error {
	open := func(path string) (*lineLog, error) {
		if err := removeIfPresent(path); err != nil { // with its mode
			return nil, err
		}
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return nil, err
		}
		log := &lineLog{out: f}
		c.onClose(func() { log.tail(); f.Close() })
		return log, nil
	}
	err := errors.Join(removeIfPresent(filepath.Join(c.options.LogDir, jsonName)),
		removeIfPresent(filepath.Join(c.options.LogDir, junitName)))
	for _, m := range c.machines {
		if err == nil {
			m.console, err = open(c.logPath(m, "console"))
		}
		if err == nil {
			m.journal, err = open(c.logPath(m, "journal"))
		}
	}
	return err
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (c *Cluster) machine(name string) (*machine, error) {
	if i := slices.IndexFunc(c.machines, func(m *machine) bool { return m.name == name }); i >= 0 {
		return c.machines[i], nil
	}
	return nil, fmt.Errorf("the test has no machine %q", name)
}

// quorumAwaited reports whether some master has yet to start its kubelet.
func (c *Cluster) quorumAwaited() bool {
	return len(c.project.Masters) > 1 && c.mastersLack(StageKubelet)
}

// mastersLack reports whether a master that is on has yet to reach the stage.
func (c *Cluster) mastersLack(stage Stage) bool {
	return slices.ContainsFunc(c.poweredOn(), func(m *machine) bool {
		_, reached := m.current().times()[stage]
		return m.node.Role.Master && !reached
	})
}

// Exec runs a bash script as root on a machine, once that has booted, and returns all that it printed.
func (c *Cluster) Exec(ctx context.Context, name, script string) (output string, err error) {
	m, err := c.machine(name)
	if err != nil {
		return "", err
	}
	s, err := m.current().system(ctx)
	if err == nil {
		output, err = s.run(ctx, script)
	}
	if err != nil {
		err = fmt.Errorf("running a command on %s: %w", name, err)
	}
	return output, err
}

// API sends a request, with any JSON body, to the cluster's endpoint as its administrator.
func (c *Cluster) API(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	if c.api == nil {
		return nil, errors.New("no machine of the test runs Kubernetes")
	}
	return c.api.Do(ctx, method, path, body)
}
