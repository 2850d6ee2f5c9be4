package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/imgforge/imgforge/internal/interrupt"
)

// Await calls check every second until it succeeds. After the timeout it returns check's last error.
func Await(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	for deadline := time.Now().Add(timeout); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", timeout, err)
		}
		if !interrupt.Sleep(ctx, time.Second) {
			return context.Cause(ctx)
		}
	}
}
