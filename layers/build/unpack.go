package build

import (
	"context"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/imgforge/imgforge/layers/internal/rpm"
	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

// walkFunc is filetree.Source.Walk.
type walkFunc = func(fn func(path string, body io.Reader) error) error

// unpacker spreads slow decompression over the cores. A layer is written in one
// order, so its xz packages would otherwise wait for each other.
type unpacker struct {
	ctx     context.Context
	cancel  context.CancelFunc
	scratch string
	slots   chan struct{}
	running sync.WaitGroup
	layers  map[string]*unpackedLayer
}

type unpackedLayer struct {
	start    sync.Once
	packages []*unpacked
}

// unpacked is a package's files, end to end in a scratch file.
type unpacked struct {
	archive *rpm.Archive
	done    chan struct{} // closed once the rest is set
	name    string
	files   []*rpm.File
	err     error
}

func newUnpacker(ctx context.Context, scratch string) *unpacker {
	u := &unpacker{scratch: scratch, slots: make(chan struct{}, min(runtime.GOMAXPROCS(0), maxWriters)),
		layers: map[string]*unpackedLayer{}}
	u.ctx, u.cancel = context.WithCancel(ctx)
	return u
}

// stop returns once nothing more is written to the scratch folder.
func (u *unpacker) stop() {
	u.cancel()
	u.running.Wait()
}

// walker returns a walk of a package. Nothing is unpacked until a package of
// the same layer is walked, so a layer that is reused costs nothing.
func (u *unpacker) walker(layerName string, archive *rpm.Archive) walkFunc {
	if !slices.Contains([]string{"xz", "lzma", "bzip2"}, archive.Header.String(header.PayloadCompressor)) {
		return func(fn func(string, io.Reader) error) error {
			return archive.Walk(func(f *rpm.File, body io.Reader) error { return fn(f.Path, body) })
		}
	}
	if u.layers[layerName] == nil {
		u.layers[layerName] = &unpackedLayer{}
	}
	layer, p := u.layers[layerName], &unpacked{archive: archive, done: make(chan struct{})}
	layer.packages = append(layer.packages, p)
	return func(fn func(string, io.Reader) error) error {
		layer.start.Do(func() { u.running.Go(func() { u.unpackInOrder(layer.packages) }) })
		<-p.done
		if p.err != nil {
			return p.err
		}
		return p.replay(fn)
	}
}

func (u *unpacker) unpackInOrder(packages []*unpacked) {
	for _, p := range packages {
		u.slots <- struct{}{}
		u.running.Go(func() {
			p.err = u.unpack(p)
			close(p.done)
			<-u.slots
		})
	}
}

func (u *unpacker) unpack(p *unpacked) error {
	out, err := os.CreateTemp(u.scratch, "")
	if err != nil {
		return err
	}
	defer out.Close()
	p.name = out.Name()
	buffer := make([]byte, 256<<10)
	err = p.archive.Walk(func(f *rpm.File, body io.Reader) error {
		p.files = append(p.files, f)
		_, err := io.CopyBuffer(cancellable{u.ctx, out}, body, buffer)
		return err
	})
	if err != nil {
		return err
	}
	return out.Close()
}

func (p *unpacked) replay(fn func(string, io.Reader) error) error {
	in, err := os.Open(p.name)
	if err != nil {
		return err
	}
	defer in.Close()
	var offset int64
	for _, f := range p.files {
		if err := fn(f.Path, io.NewSectionReader(in, offset, f.Size)); err != nil {
			return err
		}
		offset += f.Size
	}
	return nil
}

type cancellable struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellable) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(p)
}
