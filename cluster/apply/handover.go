package apply

import (
	"context"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/etcd"
)

// HandOverScript defines the bash functions with which a master stops serving without a failed request.
var HandOverScript = etcd.ClientScript + script("handover.sh")

// StepAside prepares a master for a reboot: it moves etcd's leadership away, stops the API server in good order, and
// waits until another master has the VIP. The kubelet stays stopped until StepBack, a reboot, or for two minutes.
//
// It can be repeated. It does nothing on a worker, and leaves the API server running if no other one is ready.
func (c *Client) StepAside(ctx context.Context, t *cluster.Target) error {
	if !t.Master {
		return nil
	}
	if _, err := c.Request(ctx, t, HandOverScript, "step_aside", t.VIP); err != nil {
		return t.Wrap("hand over the duties of", err)
	}
	return nil
}

// StepBack undoes StepAside, if that is in force. The master may take the VIP again once its API server is ready.
func (c *Client) StepBack(ctx context.Context, t *cluster.Target) error {
	if !t.Master {
		return nil
	}
	if _, err := c.Request(ctx, t, HandOverScript, "step_back"); err != nil {
		return t.Wrap("start the kubelet of", err)
	}
	return nil
}
