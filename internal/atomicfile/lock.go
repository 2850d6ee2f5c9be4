package atomicfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/imgforge/imgforge/internal/interrupt"
)

// Lock waits for an exclusive lock on a folder or file that exists. The kernel
// releases it if the process dies, so no stale lock is ever left.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { f.Close() }, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, syscall.EINTR) {
			if interrupt.Sleep(ctx, 20*time.Millisecond) {
				continue
			}
			err = ctx.Err()
		}
		f.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
}
