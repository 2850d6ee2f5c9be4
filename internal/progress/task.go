// Package progress tells the user what a long job is doing. A command puts a [Reporter] in its context, and any code that may
// be slow calls [Start]. A job that is quick prints nothing, and so does one whose context has no Reporter.
package progress

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/imgforge/imgforge/internal/diag"
)

// Task is a piece of work that is under way. It is safe for concurrent use.
type Task struct {
	name        string
	started     time.Time
	done, total atomic.Int64 // in bytes
	reporter    *Reporter    // nil if nobody watches
}

// Start begins a task, with a name such as "sending master.oci to m1". total is the number of bytes that it will handle, or 0
// if that is not known. Call Done when it ends.
func Start(ctx context.Context, name string, total int64) *Task {
	t := &Task{name: diag.Printable(name), started: time.Now()}
	t.total.Store(total)
	t.reporter, _ = ctx.Value(reporterKey{}).(*Reporter)
	if t.reporter != nil {
		t.reporter.add(t)
	}
	return t
}

// Done ends the task, whether or not it has succeeded. It may be called again.
func (t *Task) Done() {
	if t.reporter != nil {
		t.reporter.remove(t)
	}
}

// Set says how many bytes have been handled, and of how many.
func (t *Task) Set(done, total int64) {
	t.done.Store(done)
	t.total.Store(total)
}

// Reader returns a reader that counts what is read from r as handled.
func (t *Task) Reader(r io.Reader) io.Reader { return io.TeeReader(r, counter{t}) }

// Writer returns a writer that counts what is written to w as handled.
func (t *Task) Writer(w io.Writer) io.Writer { return io.MultiWriter(w, counter{t}) }

type counter struct{ task *Task }

func (c counter) Write(p []byte) (int, error) {
	c.task.done.Add(int64(len(p)))
	return len(p), nil
}

// status says how far the task is: in bytes if it counts any, and in time.
func (t *Task) status() string {
	elapsed := time.Since(t.started).Truncate(time.Second)
	done, total := t.done.Load(), t.total.Load()
	switch {
	case total > 0:
		return fmt.Sprintf("%s of %s, %s", humanize.IBytes(uint64(done)), humanize.IBytes(uint64(total)), elapsed)
	case done > 0:
		return fmt.Sprintf("%s, %s", humanize.IBytes(uint64(done)), elapsed)
	}
	return elapsed.String()
}
