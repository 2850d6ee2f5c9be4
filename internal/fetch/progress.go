package fetch

import (
	"io"
	"sync"
	"time"

	"github.com/cavaliergopher/grab/v3"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/imgforge/imgforge/internal/diag"
)

// progress draws a bar for each slow download. It holds the terminal only while
// there is a bar, so that other output is never drawn over.
type progress struct {
	out    io.Writer
	mu     sync.Mutex
	bars   *mpb.Progress
	active int
}

// follow returns when the download has ended.
func (p *progress) follow(name string, response *grab.Response) {
	if p.out == nil {
		<-response.Done
		return
	}
	tick := time.NewTicker(150 * time.Millisecond)
	defer tick.Stop()
	var bar *mpb.Bar
	for {
		select {
		case <-response.Done:
			if bar != nil {
				p.remove(bar)
			}
			return
		case <-tick.C:
			if bar == nil {
				bar = p.add(name)
			}
			bar.SetTotal(response.Size(), false)
			bar.SetCurrent(response.BytesComplete())
		}
	}
}

func (p *progress) add(name string) *mpb.Bar {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active++
	if p.bars == nil {
		p.bars = mpb.New(mpb.WithOutput(p.out), mpb.WithAutoRefresh())
	}
	const width = 36
	label := []rune(diag.Printable(name))
	if len(label) > width {
		label = append(label[:width-1], '…')
	}
	return p.bars.AddBar(0, mpb.BarWidth(24),
		mpb.PrependDecorators(decor.Name(string(label), decor.WC{W: width, C: decor.DindentRight})),
		mpb.AppendDecorators(decor.CountersKibiByte("%.0f/%.0f")))
}

func (p *progress) remove(bar *mpb.Bar) {
	p.mu.Lock()
	defer p.mu.Unlock()
	bar.Abort(true)
	p.active--
	if p.active == 0 {
		p.bars.Wait()
		p.bars = nil
	}
}
