package server

import (
	"context"
	"net"
)

// gatheringConn sends a config's head and body together. net/http writes the
// first 4 KiB apart, and each write costs both ends a trip through TCP.
type gatheringConn struct {
	*net.TCPConn
	gathering bool
	held      []byte
}

const firstWrite = 4 << 10

func (c *gatheringConn) Write(p []byte) (int, error) {
	switch {
	case c.gathering && len(c.held) == 0 && len(p) <= firstWrite:
		c.held = append(c.held, p...)
		return len(p), nil
	case len(c.held) == 0:
		return c.TCPConn.Write(p)
	}
	both, before := net.Buffers{c.held, p}, len(c.held)
	c.held = c.held[:0]
	n, err := both.WriteTo(c.TCPConn)
	return max(int(n)-before, 0), err
}

// gather runs write, and leaves nothing that it wrote unsent.
func (c *gatheringConn) gather(write func()) {
	c.gathering = true
	write()
	if c.gathering = false; len(c.held) > 0 {
		_, _ = c.Write(nil) // the connection's next use fails as well
	}
}

type gatheringListener struct{ net.Listener }

func (l gatheringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &gatheringConn{TCPConn: tcp}, nil
	}
	return conn, err
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}
