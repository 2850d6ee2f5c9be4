// Package interrupt has a pause and a reader that end with their context.
package interrupt

import (
	"context"
	"io"
	"time"
)

// Sleep waits for the given time, and reports whether the context is still live.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Reader returns a reader of r that fails once the context has ended, so that a long copy can be interrupted.
func Reader(ctx context.Context, r io.Reader) io.Reader { return reader{ctx, r} }

type reader struct {
	ctx context.Context
	r   io.Reader
}

func (r reader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.r.Read(p)
}
