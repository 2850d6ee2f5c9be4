// Package decompress reads a compressed stream, whichever of the common formats it is in.
package decompress

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/ulikunitz/xz/lzma"
)

// maxWindow bounds the memory that a stream may ask for. It is what zstd itself
// accepts by default, and covers `zstd --long` and `xz -9`.
const maxWindow = 128 << 20

const xzMagic = "\xfd7zXZ\x00"

// NewReader returns the contents of source, which is gzip, zstd, xz, lzma, bzip2 or
// not compressed. The caller must limit how much it reads.
func NewReader(source io.Reader) (io.ReadCloser, error) {
	r := bufio.NewReaderSize(source, 64<<10)
	magic, err := r.Peek(len(xzMagic))
	if err != nil && err != io.EOF {
		return nil, err
	}
	is := func(prefix string) bool { return bytes.HasPrefix(magic, []byte(prefix)) }
	switch {
	case is("\x1f\x8b"):
		return gzip.NewReader(r)
	case is("\x28\xb5\x2f\xfd"):
		d, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(maxWindow),
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	case is(xzMagic):
		d, err := xz.NewReader(r, maxWindow)
		return io.NopCloser(d), err
	case is("\x5d\x00\x00"):
		d, err := lzma.ReaderConfig{DictCap: maxWindow}.NewReader(r)
		return io.NopCloser(d), err
	case is("BZh"):
		return io.NopCloser(bzip2.NewReader(r)), nil
	}
	return io.NopCloser(r), nil
}
