package progress

import (
	"io"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// barDelay is how long a task runs before it gets a bar, so that quick ones do not flicker.
const barDelay = 300 * time.Millisecond

// bars draws a line for each slow task. It holds the terminal only while there is one.
type bars struct {
	out    io.Writer
	screen *mpb.Progress
	drawn  map[*Task]*mpb.Bar
}

func (b *bars) draw(tasks []*Task) {
	for _, t := range tasks {
		if time.Since(t.started) < barDelay {
			continue
		}
		if b.drawn[t] == nil {
			b.add(t)
		}
		b.drawn[t].SetTotal(t.total.Load(), false)
		b.drawn[t].SetCurrent(t.done.Load())
	}
}

func (b *bars) add(t *Task) {
	if b.screen == nil {
		b.screen, b.drawn = mpb.New(mpb.WithOutput(b.out), mpb.WithAutoRefresh()), map[*Task]*mpb.Bar{}
	}
	const width = 36
	label := []rune(t.name)
	if len(label) > width {
		label = append(label[:width-1], '…')
	}
	var style mpb.BarFillerBuilder = mpb.NopStyle()
	if t.total.Load() > 0 {
		style = mpb.BarStyle()
	}
	b.drawn[t] = b.screen.New(0, style, mpb.BarWidth(16),
		mpb.PrependDecorators(decor.Name(string(label), decor.WC{W: width, C: decor.DindentRight})),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return t.status() })))
}

func (b *bars) remove(t *Task) {
	bar := b.drawn[t]
	if bar == nil {
		return
	}
	bar.Abort(true)
	delete(b.drawn, t)
	if len(b.drawn) == 0 {
		b.screen.Wait()
		b.screen = nil
	}
}

// erase returns when the terminal shows no bar.
func (b *bars) erase() {
	for t := range b.drawn {
		b.remove(t)
	}
}
