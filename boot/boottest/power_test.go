package boottest

import (
	"context"
	"fmt"
)

// PowerOff cuts a machine's power, and returns once it is gone. Verify then leaves it out.
func (c *Cluster) PowerOff(name string) error {
	m, err := c.machine(name)
	if err == nil {
		c.powerOff(m)
	}
	return err
}

// PowerOn starts the next round of a machine that is off. Verify then checks it.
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

func (r *round) over() bool { return isClosed(r.done) }
