package unxz

import (
	"encoding/binary"
	"io"
)

// maxChunk is the most that one LZMA2 chunk unpacks to.
const maxChunk = 2 << 20

// An LZMA2 chunk's first byte. From compressed on, each resets more than the last.
const (
	endOfChunks   = 0x00
	storedFirst   = 0x01
	stored        = 0x02
	compressed    = 0x80
	newState      = 0xa0
	newProperties = 0xc0
	newDictionary = 0xe0
)

// chunks decodes the LZMA2 data of one block after another.
type chunks struct {
	model      model
	in         input
	window     []byte // the latest output
	dictionary int    // how much of it a match may need

	started, configured bool
}

func (c *chunks) startBlock(dictionary int) {
	// The more room beyond the dictionary, the less often that is moved.
	if size := dictionary + dictionary/4 + 2*maxChunk; cap(c.window) < size {
		c.window = make([]byte, 0, size)
	}
	c.dictionary, c.started = dictionary, false
}

// next returns a chunk's contents, which last until the next call, or nil at the
// end of the block.
func (c *chunks) next(r io.Reader) ([]byte, error) {
	var head [6]byte
	if _, err := io.ReadFull(r, head[:1]); err != nil || head[0] == endOfChunks {
		return nil, err
	}
	kind, length := head[0], 3
	if kind == storedFirst || kind >= newDictionary {
		c.window, c.started, c.configured = c.window[:0], true, false
	}
	switch {
	case !c.started, kind > stored && kind < compressed:
		return nil, errDamaged
	case kind >= newProperties:
		length = 6
	case kind >= compressed:
		length = 5
	}
	if _, err := io.ReadFull(r, head[1:length]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint16(head[1:])) + 1
	if kind < compressed {
		at := c.extend(size)
		out := c.window[at:]
		_, err := io.ReadFull(r, out)
		return out, err
	}
	if kind >= newProperties {
		c.configured = c.model.configure(head[5])
	}
	if kind >= newState {
		c.model.reset()
	}
	return c.decode(r, int(binary.BigEndian.Uint16(head[3:]))+1, int(kind&0x1f)<<16+size)
}

func (c *chunks) decode(r io.Reader, packed, size int) ([]byte, error) {
	if _, err := io.ReadFull(r, c.in[:packed]); err != nil {
		return nil, err
	}
	at := c.extend(size)
	// The last distance may reach beyond the dictionary, to what extend has dropped.
	lost := c.model.state >= literalStates && uint64(c.model.recent[0]) >= uint64(at)
	if !c.configured || lost || !c.model.decode(&c.in, packed, c.window, at) {
		return nil, errDamaged
	}
	return c.window[at:], nil
}

// extend adds room to the window, and returns where it starts.
func (c *chunks) extend(size int) (at int) {
	if len(c.window)+size > cap(c.window) {
		drop := (len(c.window) - c.dictionary) &^ (positions - 1)
		c.window = c.window[:copy(c.window, c.window[drop:])]
	}
	at = len(c.window)
	c.window = c.window[:at+size]
	return at
}
