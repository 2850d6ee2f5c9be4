package vnet

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"sync"

	"github.com/imgforge/imgforge/internal/tether"
)

const (
	// largestFrame holds the largest MTU, and is QEMU's own limit.
	largestFrame = 4096 + 65536
	// queueLimit bounds the bytes that wait for one guest. It is large because a lost frame slows TCP down.
	queueLimit = 16 << 20
)

// link carries frames to and from a QEMU over a stream, each after its length.
// Datagram sockets would lose frames, and are too small on macOS.
type link struct {
	conn net.Conn
	wake chan struct{}

	mu    sync.Mutex
	queue []byte
}

func newLink() (*link, *os.File, error) {
	conn, theirs, err := tether.SocketPair()
	return &link{conn: conn, wake: make(chan struct{}, 1)}, theirs, err
}

// send queues a frame. It never waits: a peer that has stopped reading loses frames.
func (l *link) send(frame []byte) {
	l.mu.Lock()
	if len(l.queue) < queueLimit {
		l.queue = append(be.AppendUint32(l.queue, uint32(len(frame))), frame...)
	}
	l.mu.Unlock()
	signal(l.wake)
}

// run moves frames until the peer or ctx ends. handle must not keep its argument.
func (l *link) run(ctx context.Context, handle func([]byte)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { l.conn.Close() })
	go l.write(ctx)
	reader, buffer := bufio.NewReaderSize(l.conn, 256<<10), make([]byte, largestFrame)
	for {
		if _, err := io.ReadFull(reader, buffer[:4]); err != nil || be.Uint32(buffer) > largestFrame {
			return
		}
		frame := buffer[:be.Uint32(buffer)]
		if _, err := io.ReadFull(reader, frame); err != nil {
			return
		}
		handle(frame)
	}
}

func (l *link) write(ctx context.Context) {
	var batch []byte
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		}
		l.mu.Lock()
		batch, l.queue = l.queue, batch[:0]
		l.mu.Unlock()
		if _, err := l.conn.Write(batch); err != nil {
			return // run's next read fails too, which ends the link.
		}
	}
}

// signal wakes whoever waits on a channel with room for one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
