package boottest

import (
	"context"
	"fmt"
	"slices"

	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/qemu/vnet"
)

// Cluster is a project's machines on their private network. Exec may be called at any time. The other methods must be
// called one at a time.
type Cluster struct {
	env
	project    *profiles.Project
	pauseImage string
	machines   []*machine // the masters first
	site       *site
	network    network
	api        apiClients // empty if no machine runs Kubernetes
	hostCPUs   int
	// launch starts a machine's QEMU, which ends with the context.
	launch func(context.Context, *machine) (guest, error)
	// attempts returns what the guests have tried to reach.
	attempts func() []vnet.Attempt

	// The fields above are fixed before the power comes on. Those below change as the machines run.
	firstError firstError
	// startWorkers lets the workers start that powerOn has held back.
	startWorkers func()
	checks       []Check  // of every Verify so far
	failure      *Failure // the first of any Verify
}

// Start builds whatever media are missing, and powers the machines on. They run
// until Close is called, ctx is done, or this process ends. If the input is at
// fault, the error is a diag.List.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	e := newEnv(ctx, options)
	c, err := prepare(e)
	if err != nil {
		e.cleanUp()
		return nil, err
	}
	go c.watchAttempts()
	for _, m := range c.machines {
		c.notef("booting %s from %s, with %d MiB and %d CPU", m.name, m.source(), m.memoryMiB, m.cpus)
	}
	c.powerOn(c.machines...)
	return c, nil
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
	c.cleanUp()
}

func (c *Cluster) machine(name string) (*machine, error) {
	if i := slices.IndexFunc(c.machines, func(m *machine) bool { return m.name == name }); i >= 0 {
		return c.machines[i], nil
	}
	return nil, fmt.Errorf("the test has no machine %q", name)
}

// waitingForQuorum reports whether some master has yet to start its kubelet.
func (c *Cluster) waitingForQuorum() bool {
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
