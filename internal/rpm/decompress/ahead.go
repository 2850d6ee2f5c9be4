package decompress

import (
	"io"
	"sync"
)

const (
	blockSize = 256 << 10
	blocks    = 4
)

var blockPool = sync.Pool{New: func() any { return new([blockSize]byte) }}

type block struct {
	buffer *[blockSize]byte
	unread []byte
	err    error // what follows unread
}

type aheadReader struct {
	source  io.ReadCloser
	filled  chan block
	stop    chan struct{}
	current block
}

func readAhead(source io.ReadCloser) io.ReadCloser {
	a := &aheadReader{source: source, filled: make(chan block, blocks), stop: make(chan struct{})}
	go a.fill()
	return a
}

func (a *aheadReader) fill() {
	defer close(a.filled)
	for {
		b := block{buffer: blockPool.Get().(*[blockSize]byte)}
		for len(b.unread) < blockSize && b.err == nil {
			var n int
			n, b.err = a.source.Read(b.buffer[len(b.unread):])
			b.unread = b.buffer[:len(b.unread)+n]
		}
		a.filled <- b
		select {
		case <-a.stop:
			return
		default:
			if b.err != nil {
				return
			}
		}
	}
}

func (a *aheadReader) Read(p []byte) (int, error) {
	for len(a.current.unread) == 0 {
		if a.current.err != nil {
			return 0, a.current.err
		}
		if a.current.buffer != nil {
			blockPool.Put(a.current.buffer)
		}
		a.current = <-a.filled
	}
	n := copy(p, a.current.unread)
	a.current.unread = a.current.unread[n:]
	return n, nil
}

// Close must be called once.
func (a *aheadReader) Close() error {
	close(a.stop)
	for range a.filled {
	}
	a.current = block{err: io.ErrClosedPipe}
	return a.source.Close()
}
