package vnet

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

const (
	// largestFrame holds the largest MTU, and is QEMU's own limit.
	largestFrame = 4096 + 65536
	// queueLimit holds the full windows of some 250 connections. A loss would
	// cost the stack a second or more.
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

// socketPair returns our end of a stream, and the end for a child process.
func socketPair() (net.Conn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	for _, fd := range fds {
		// macOS starts with 8 KiB. A refusal only costs speed.
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, 1<<20)
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_RCVBUF, 1<<20)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "vnet"), os.NewFile(uintptr(fds[1]), "vnet")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
}

func newLink() (*link, *os.File, error) {
	conn, theirs, err := socketPair()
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
			return // the reader sees the end too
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
