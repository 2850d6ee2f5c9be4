package boottest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/imgforge/imgforge/qemu"
)

// poweredOn returns the machines that have power, though one may have ended by itself.
func (c *Cluster) poweredOn() []*machine {
	return slices.DeleteFunc(slices.Clone(c.machines), func(m *machine) bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return len(m.rounds) == 0 || m.rounds[len(m.rounds)-1].poweredOff.Load()
	})
}

// powerOn starts the next round of the machines. If the host has too few CPUs to emulate them all at once, the workers
// wait until the API is ready, because an API server that starts too slowly gives up.
func (c *Cluster) powerOn(machines ...*machine) {
	var mayStart chan struct{}
	cpus := 0
	for _, m := range machines {
		cpus += m.cpus
	}
	if c.options.Accelerator == "tcg" && cpus > c.hostCPUs &&
		slices.ContainsFunc(machines, (*machine).isWorker) && machines[0].node.Role.Master {
		c.notef("notice: the workers start once the API is ready, as the host has only %s", english.Plural(c.hostCPUs, "CPU", ""))
		mayStart = make(chan struct{})
		c.startWorkers = sync.OnceFunc(func() { close(mayStart) })
	}
	for _, m := range machines {
		ctx, cancel := context.WithCancel(c.ctx)
		r := m.newRound(cancel)
		if m.isWorker() {
			r.mayStart = mayStart
		}
		go c.runRound(ctx, m, r)
	}
}

func (c *Cluster) powerOff(m *machine) {
	r := m.current()
	r.poweredOff.Store(true)
	r.cancel()
	<-r.done
}

// PowerCut cuts the power of every machine at once, and then restores it.
func (c *Cluster) PowerCut() {
	c.notef("cutting the power")
	on := c.poweredOn()
	for _, m := range on {
		m.current().cancel()
	}
	for _, m := range on {
		c.powerOff(m)
	}
	c.powerOn(on...)
}

// Stay lets the machines run, and reboot, until ctx is done.
func (c *Cluster) Stay(ctx context.Context) {
	var all sync.WaitGroup
	for _, m := range c.poweredOn() {
		all.Go(func() { c.keepOn(ctx, m) })
	}
	all.Wait()
	<-ctx.Done()
}

// keepOn starts a machine again each time that it reboots.
func (c *Cluster) keepOn(ctx context.Context, m *machine) {
	for {
		r := m.current()
		select {
		case <-ctx.Done():
			return
		case <-r.done:
		}
		switch {
		case ctx.Err() != nil:
			return
		case r.ended == nil:
			c.notef("%s has powered off", m.name)
			return
		case !errors.Is(r.ended, qemu.ErrRebooted):
			c.notef("%s has stopped: %v", m.name, r.ended)
			return
		}
		c.powerOn(m)
	}
}
