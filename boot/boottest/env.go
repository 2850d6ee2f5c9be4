package boottest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
)

// env is what every step of a test is given: the options, a way to tell the user, and a way to be undone at the end.
type env struct {
	ctx      context.Context // ends with cleanUp
	options  Options
	printing *sync.Mutex
	cleanups *[]func()
}

func newEnv(ctx context.Context, options Options) env {
	options.Progress = cmp.Or(options.Progress, io.Discard)
	ctx, cancel := context.WithCancel(ctx)
	return env{ctx, options, new(sync.Mutex), &[]func(){cancel}}
}

func (e env) notef(format string, args ...any) {
	e.printing.Lock()
	defer e.printing.Unlock()
	fmt.Fprintf(e.options.Progress, format+"\n", args...)
}

func (e env) onClose(cleanup func()) { *e.cleanups = append(*e.cleanups, cleanup) }

// cleanUp runs the functions that onClose was given, the last first.
func (e env) cleanUp() {
	for _, cleanup := range slices.Backward(*e.cleanups) {
		cleanup()
	}
	*e.cleanups = nil
}
