package boottest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/imgforge/imgforge/qemu"
)

// poweredOn returns the machines that have power, though one may have ended by itself.
func (c *Cluster) poweredOn() []*machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.machines), func(m *machine) bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return c.off[m] || len(m.lives) == 0
	})
}

// powerOn holds the workers back if the host cannot emulate all the machines
// at once, as an API server that starts too slowly gives up.
func (c *Cluster) powerOn(machines ...*machine) {
	var turn chan struct{}
	cpus := 0
	for _, m := range machines {
		cpus += m.cpus
	}
	if c.options.Accelerator == "tcg" && cpus > c.hostCPUs &&
		slices.ContainsFunc(machines, (*machine).isWorker) && machines[0].node.Role.Master {
		c.notef("notice: the workers start once the API is ready, as the host has only %s", english.Plural(c.hostCPUs, "CPU", ""))
		turn = make(chan struct{})
		c.startWorkers = sync.OnceFunc(func() { close(turn) })
	}
	for _, m := range machines {
		ctx, cancel := context.WithCancel(c.ctx)
		l := m.newLife(cancel)
		if m.isWorker() {
			l.turn = turn
		}
		c.mu.Lock()
		delete(c.off, m)
		c.mu.Unlock()
		go c.live(ctx, m, l)
	}
}

func (c *Cluster) powerOff(m *machine) {
	c.mu.Lock()
	c.off[m] = true
	c.mu.Unlock()
	l := m.current()
	l.cancel()
	<-l.done
}

// PowerOff cuts a machine's power, and returns once it is gone. Verify then leaves it out.
func (c *Cluster) PowerOff(name string) error {
	m, err := c.machine(name)
	if err == nil {
		c.powerOff(m)
	}
	return err
}

// PowerOn starts the next round of a machine that is off. Verify reports how it fares.
func (c *Cluster) PowerOn(ctx context.Context, name string) error {
	m, err := c.machine(name)
	switch {
	case err != nil:
		return err
	case !m.current().over():
		return fmt.Errorf("%s is on already", name)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	c.powerOn(m)
	return nil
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

// Stay lets the machines run, and reboot, until ctx is done. It fails if the network does.
func (c *Cluster) Stay(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var all sync.WaitGroup
	defer all.Wait()
	defer cancel()
	for _, m := range c.poweredOn() {
		all.Go(func() { c.keepOn(ctx, m) })
	}
	select {
	case <-ctx.Done():
	case <-c.network.Done():
	}
	if ctx.Err() != nil || c.ctx.Err() != nil {
		return nil
	}
	return c.network.Err()
}

func (c *Cluster) keepOn(ctx context.Context, m *machine) {
	for {
		l := m.current()
		select {
		case <-ctx.Done():
			return
		case <-l.done:
		}
		switch {
		case ctx.Err() != nil:
			return
		case l.ended == nil:
			c.notef("%s has powered off", m.name)
			return
		case !errors.Is(l.ended, qemu.ErrRebooted):
			c.notef("%s has stopped: %v", m.name, l.ended)
			return
		}
		c.powerOn(m)
	}
}
