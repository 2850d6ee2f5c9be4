package cluster

import (
	"context"
	"net"
)

// Forward connects to HOST:PORT from the node.
func (c *Conn) Forward(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	return c.relay(ctx, host, port)
}
