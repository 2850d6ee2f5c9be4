// Package unxz reads the xz streams that rpm and createrepo write: LZMA2 with no
// other filter. It exists for speed, as unpacking them is most of a build.
package unxz

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"io"
	"slices"
)

// Magic starts a stream.
const Magic = "\xfd7zXZ\x00"

// PeekSize is how much of a stream Handles needs.
const PeekSize = frameSize + 2

const (
	frameSize   = 12 // of a stream's header, and of its footer
	filterLZMA2 = 0x21
	maxBlocks   = 1 << 20 // bounds the memory for the index

	// A block's flags. The others count further filters, or are reserved.
	hasPackedSize = 0x40
	hasSize       = 0x80
)

var errDamaged = errors.New("xz: the data is damaged")

var checks = map[byte]func() hash.Hash{
	0x00: func() hash.Hash { return nil },
	0x01: func() hash.Hash { return crc32.NewIEEE() },
	0x04: func() hash.Hash { return crc64.New(crc64.MakeTable(crc64.ECMA)) },
	0x0a: sha256.New,
}

// Handles reports whether a stream that starts so has a block of one filter.
func Handles(start []byte) bool {
	return len(start) >= PeekSize && bytes.HasPrefix(start, []byte(Magic)) && start[frameSize] != 0 && start[frameSize+1]&^(hasPackedSize|hasSize) == 0
}

type reader struct {
	source        counter
	maxDictionary int
	chunks        chunks
	unread        []byte
	err           error

	flags   []byte // of the current stream; nil between streams
	block   *block // nil between blocks
	blocks  uint64 // in the stream so far
	records []byte // what the stream's index must say of them
}

type block struct {
	start, dataStart     int64
	size                 uint64
	wantPacked, wantSize uint64 // 0 if the header does not say
	check                hash.Hash
}

type counter struct {
	r io.Reader
	n int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n += int64(n)
	return n, err
}

// NewReader returns the contents of one or more streams. r should be buffered.
func NewReader(r io.Reader, maxDictionary int) io.Reader {
	return &reader{source: counter{r: r}, maxDictionary: maxDictionary}
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil {
		if r.flags == nil {
			r.err = r.startStream()
		} else if r.err = r.advance(); r.err == io.EOF {
			r.err = io.ErrUnexpectedEOF
		}
	}
	n := copy(p, r.unread)
	if r.unread = r.unread[n:]; n > 0 {
		return n, nil
	}
	return 0, r.err
}

// more appends the next n bytes to data.
func (r *reader) more(data []byte, n int) ([]byte, error) {
	data = append(data, make([]byte, n)...)
	_, err := io.ReadFull(&r.source, data[len(data)-n:])
	return data, err
}

// expect reads what can have only one value.
func (r *reader) expect(want []byte) error {
	got, err := r.more(nil, len(want))
	if err == nil && !bytes.Equal(got, want) {
		return errDamaged
	}
	return err
}

func withCRC(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clip(data), crc32.ChecksumIEEE(data))
}

func (r *reader) startStream() error {
	head, err := r.more(nil, 4)
	if err != nil || r.source.n > 4 && string(head) == "\x00\x00\x00\x00" { // padding after a stream
		return err
	}
	if head, err = r.more(head, frameSize-4); err == io.EOF {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	flags := head[len(Magic):][:2]
	if string(head) != Magic+string(withCRC(flags)) || flags[0] != 0 || checks[flags[1]] == nil {
		return errDamaged
	}
	r.flags, r.blocks, r.records = flags, 0, nil
	return nil
}

func (r *reader) advance() error {
	if r.block == nil {
		return r.startBlock()
	}
	data, err := r.chunks.next(&r.source)
	if err != nil {
		return err
	}
	if data == nil {
		return r.endBlock()
	}
	if r.block.check != nil {
		r.block.check.Write(data)
	}
	r.unread, r.block.size = data, r.block.size+uint64(len(data))
	return nil
}

func (r *reader) startBlock() error {
	b := &block{start: r.source.n, check: checks[r.flags[1]]()}
	head, err := r.more(nil, 1)
	if err != nil {
		return err
	}
	if head[0] == 0 {
		return r.endStream()
	}
	if head, err = r.more(head, int(head[0])*4-1); err != nil {
		return err
	}
	if err := r.expect(withCRC(head)[len(head):]); err != nil {
		return err
	}
	dictionary, err := b.parse(head[1], head[2:])
	if err != nil {
		return err
	}
	if dictionary > uint64(r.maxDictionary) {
		return fmt.Errorf("xz: it needs a dictionary of %d MiB, over the limit of %d", dictionary>>20, r.maxDictionary>>20)
	}
	r.chunks.startBlock(int(dictionary))
	r.block, b.dataStart = b, r.source.n
	return nil
}

func (b *block) parse(flags byte, fields []byte) (dictionary uint64, err error) {
	for i, size := range []*uint64{&b.wantPacked, &b.wantSize} {
		if flags&(hasPackedSize<<i) != 0 {
			var n int
			if *size, n = binary.Uvarint(fields); n <= 0 {
				return 0, errDamaged
			}
			fields = fields[n:]
		}
	}
	if flags&^(hasPackedSize|hasSize) != 0 || len(fields) < 3 || fields[0] != filterLZMA2 || fields[1] != 1 {
		return 0, errors.New("xz: a block has a filter other than LZMA2")
	}
	if fields[2] > 40 || len(bytes.Trim(fields[3:], "\x00")) > 0 {
		return 0, errDamaged
	}
	return uint64(2|fields[2]&1) << (fields[2]/2 + 11), nil
}

func (r *reader) endBlock() error {
	b, packed := r.block, uint64(r.source.n-r.block.dataStart)
	if b.wantPacked != 0 && b.wantPacked != packed || b.wantSize != 0 && b.wantSize != b.size || r.blocks == maxBlocks {
		return errDamaged
	}
	var sum []byte
	if b.check != nil {
		if sum = b.check.Sum(nil); len(sum) < sha256.Size {
			slices.Reverse(sum) // CRCs are stored lowest byte first
		}
	}
	r.records = binary.AppendUvarint(binary.AppendUvarint(r.records, uint64(r.source.n-b.start)+uint64(len(sum))), b.size)
	r.block, r.blocks = nil, r.blocks+1
	return r.expect(append(make([]byte, -packed&3), sum...))
}

// endStream reads the index, whose first byte has been read, and the footer.
func (r *reader) endStream() error {
	index := append(binary.AppendUvarint([]byte{0}, r.blocks), r.records...)
	index = withCRC(append(index, make([]byte, -len(index)&3)...))
	footer := append(binary.LittleEndian.AppendUint32(nil, uint32(len(index)/4-1)), r.flags...)
	r.flags = nil
	return r.expect(slices.Concat(index[1:], withCRC(footer)[len(footer):], footer, []byte("YZ")))
}
