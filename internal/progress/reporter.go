package progress

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	// refresh is how often a Reporter looks at its tasks.
	refresh = 150 * time.Millisecond
	// A log gets a line when it has been silent for firstPause. Each line doubles the pause, up to longestPause.
	firstPause   = 5 * time.Second
	longestPause = time.Minute
	// tasksInLine is how many tasks one line of a log names.
	tasksInLine = 3
)

// Reporter shows tasks: on a terminal as bars that vanish when they end, and anywhere else as an occasional line.
// It is also the writer for the command's other messages, so that they and the bars do not overwrite each other.
type Reporter struct {
	mu    sync.Mutex
	out   io.Writer
	bars  *bars // nil unless out is a terminal
	tasks []*Task
	timer *time.Timer // runs while there are tasks

	silentSince time.Time
	pause       time.Duration
}

// New returns a Reporter that writes to out, which is normally standard error.
func New(out io.Writer) *Reporter {
	file, isFile := out.(*os.File)
	if isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return NewTerminal(out)
	}
	return &Reporter{out: out, silentSince: time.Now(), pause: firstPause}
}

// NewTerminal returns a Reporter that takes out for a terminal.
func NewTerminal(out io.Writer) *Reporter { return &Reporter{out: out, bars: &bars{out: out}} }

type reporterKey struct{}

// With returns a context whose tasks r shows.
func With(ctx context.Context, r *Reporter) context.Context {
	return context.WithValue(ctx, reporterKey{}, r)
}

// Write prints a message, above the bars if there are any.
func (r *Reporter) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bars != nil {
		r.bars.erase() // the next refresh draws them again
	}
	r.silentSince, r.pause = time.Now(), firstPause
	return r.out.Write(p)
}

func (r *Reporter) add(t *Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tasks = append(r.tasks, t)
	if r.timer == nil {
		r.timer = time.AfterFunc(refresh, r.show)
	}
}

func (r *Reporter) remove(t *Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tasks = slices.DeleteFunc(r.tasks, func(other *Task) bool { return other == t })
	if r.bars != nil {
		r.bars.remove(t)
	}
	if len(r.tasks) == 0 && r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

func (r *Reporter) show() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer == nil {
		return
	}
	r.timer.Reset(refresh)
	switch {
	case r.bars != nil:
		r.bars.draw(r.tasks)
	case time.Since(r.silentSince) >= r.pause && time.Since(r.tasks[0].started) >= time.Second:
		fmt.Fprintln(r.out, line(r.tasks))
		r.silentSince, r.pause = time.Now(), min(2*r.pause, longestPause)
	}
}

// line describes the oldest tasks.
func line(tasks []*Task) string {
	var parts []string
	for _, t := range tasks[:min(len(tasks), tasksInLine)] {
		parts = append(parts, t.name+": "+t.status())
	}
	if more := len(tasks) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}
