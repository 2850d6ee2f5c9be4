package qemu

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Limits on what is remembered of a guest that talks for days.
const (
	maxLines     = 20_000
	maxLineBytes = 8 << 10
)

// controls matches terminal escape sequences and control characters other than tab.
var controls = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[\]P][^\x07\x1b]*(\x07|\x1b\\)|[0-~])|[\x00-\x08\x0a-\x1f\x7f]`)

// console is a writer that splits a terminal's output into plain lines.
type console struct {
	copyTo io.Writer // may be nil

	mu      sync.Mutex
	partial []byte
	lines   []string
	dropped int           // how many lines came before lines[0]
	changed chan struct{} // closed and replaced when a line is added
}

func newConsole(copyTo io.Writer) *console {
	return &console{copyTo: copyTo, changed: make(chan struct{})}
}

func (c *console) Write(p []byte) (int, error) {
	if c.copyTo != nil {
		_, _ = c.copyTo.Write(p) // a full log must not stall the guest
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range p {
		c.partial = append(c.partial, b)
		if b == '\n' || len(c.partial) >= maxLineBytes {
			c.endLine()
		}
	}
	return len(p), nil
}

// flush ends the last line.
func (c *console) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLine()
}

func (c *console) endLine() {
	line := strings.TrimRight(controls.ReplaceAllString(string(c.partial), ""), " \t")
	c.partial = c.partial[:0]
	if line == "" {
		return
	}
	if len(c.lines) == 2*maxLines {
		c.lines = slices.Clone(c.lines[maxLines:])
		c.dropped += maxLines
	}
	c.lines = append(c.lines, line)
	close(c.changed)
	c.changed = make(chan struct{})
}

// since returns the lines from number first on, the number of the line after
// them, and a channel that is closed once that line exists.
func (c *console) since(first int) (lines []string, next int, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.lines[max(first-c.dropped, 0):]), c.dropped + len(c.lines), c.changed
}
