// Package header reads and writes RPM's header structure: the table of tagged
// values that describes a package, in its file and in the rpmdb alike.
package header

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Magic precedes a header in a package file, but not in the rpmdb.
const Magic = "\x8e\xad\xe8\x01\x00\x00\x00\x00"

const (
	entrySize  = 16
	maxEntries = 0xffff   // as in rpm
	maxData    = 64 << 20 // several times the largest that Fedora has
)

type kind uint32

const (
	kindChar kind = iota + 1
	kindInt8
	kindInt16
	kindInt32
	kindInt64
	kindString
	kindBytes
	kindStrings
	kindI18N
)

// width returns the size of one value, which is also its alignment. It returns 0 for strings.
func (k kind) width() int {
	switch k {
	case kindChar, kindInt8, kindBytes:
		return 1
	case kindInt16:
		return 2
	case kindInt32:
		return 4
	case kindInt64:
		return 8
	}
	return 0
}

// Entry is one tag with its values.
type Entry struct {
	Tag   Tag
	kind  kind
	count int
	data  []byte
}

// Header is a parsed header. Its getters return nothing for a tag that is
// absent or of another type.
type Header struct {
	blob    []byte
	entries map[Tag]Entry
}

var be = binary.BigEndian

// Read reads a header, with its magic, from a package file.
func Read(r io.Reader) (*Header, error) {
	var intro [16]byte
	if _, err := io.ReadFull(r, intro[:]); err != nil {
		return nil, err
	}
	if string(intro[:8]) != Magic {
		return nil, errors.New("a header has the wrong magic number")
	}
	size, err := blobSize(intro[8:])
	if err != nil {
		return nil, err
	}
	blob := bytes.NewBuffer(intro[8:])
	if _, err := io.CopyN(blob, r, int64(size-8)); err != nil {
		return nil, err
	}
	return Parse(blob.Bytes())
}

func blobSize(counts []byte) (int, error) {
	entries, data := be.Uint32(counts), be.Uint32(counts[4:])
	if entries > maxEntries || data > maxData {
		return 0, fmt.Errorf("a header claims %d tags in %d bytes, which is too large", entries, data)
	}
	return 8 + int(entries)*entrySize + int(data), nil
}

// Parse parses a header without its magic, and keeps a reference to blob. If two entries have
// one tag, the later one wins. That is how rpm amends a signed header.
func Parse(blob []byte) (*Header, error) {
	if len(blob) < 8 {
		return nil, io.ErrUnexpectedEOF
	}
	size, err := blobSize(blob)
	if err != nil {
		return nil, err
	}
	if size != len(blob) {
		return nil, fmt.Errorf("a header claims %d bytes and has %d", size, len(blob))
	}
	h := &Header{blob: blob, entries: map[Tag]Entry{}}
	index, data := h.split()
	used := 0
	for ; len(index) > 0; index = index[entrySize:] {
		e, err := parseEntry(index, data)
		if err != nil {
			return nil, fmt.Errorf("header tag %d %w", e.Tag, err)
		}
		used += len(e.data)
		if used > len(data) {
			return nil, fmt.Errorf("header tag %d overlaps another", e.Tag)
		}
		h.entries[e.Tag] = e
	}
	return h, nil
}

func (h *Header) split() (index, data []byte) {
	end := 8 + int(be.Uint32(h.blob))*entrySize
	return h.blob[8:end], h.blob[end:]
}

func parseEntry(index, data []byte) (Entry, error) {
	e := Entry{Tag: Tag(be.Uint32(index)), kind: kind(be.Uint32(index[4:]))}
	offset, count := int64(be.Uint32(index[8:])), int64(be.Uint32(index[12:]))
	if e.kind < kindChar || e.kind > kindI18N {
		return e, fmt.Errorf("has the unknown type %d", e.kind)
	}
	errOutside := errors.New("reaches outside the header")
	if offset+count*int64(max(e.kind.width(), 1)) > int64(len(data)) {
		return e, errOutside
	}
	e.count, data = int(count), data[offset:]
	length := e.count * e.kind.width()
	if e.kind.width() == 0 {
		for range e.count {
			n := bytes.IndexByte(data[length:], 0)
			if n < 0 {
				return e, errOutside
			}
			length += n + 1
		}
	}
	e.data = data[:length:length]
	return e, nil
}

// Blob returns the header as it was read, without the magic.
func (h *Header) Blob() []byte { return h.blob }

// Entry returns the entry of a tag.
func (h *Header) Entry(tag Tag) (Entry, bool) {
	e, ok := h.entries[tag]
	return e, ok
}

// Has reports whether the header has the tag.
func (h *Header) Has(tag Tag) bool {
	_, ok := h.entries[tag]
	return ok
}

// Strings returns the values of a tag of any string type.
func (h *Header) Strings(tag Tag) []string {
	e := h.entries[tag]
	if e.count == 0 || e.kind.width() != 0 {
		return nil
	}
	return strings.Split(string(e.data[:len(e.data)-1]), "\x00")
}

// String returns the first of Strings.
func (h *Header) String(tag Tag) string { return At(h.Strings(tag), 0) }

// Ints returns the values of a tag of any integer type.
func (h *Header) Ints(tag Tag) []uint64 {
	e := h.entries[tag]
	width := e.kind.width()
	if width == 0 || e.kind == kindBytes {
		return nil
	}
	values := make([]uint64, e.count)
	for i, b := range e.data {
		values[i/width] = values[i/width]<<8 | uint64(b)
	}
	return values
}

// Int returns the first of Ints.
func (h *Header) Int(tag Tag) uint64 { return At(h.Ints(tag), 0) }

// Bytes returns the value of a binary tag.
func (h *Header) Bytes(tag Tag) []byte {
	if e := h.entries[tag]; e.kind == kindBytes {
		return e.data
	}
	return nil
}

// At returns values[i], or the zero value where an optional tag is too short.
func At[T string | uint64](values []T, i int) (value T) {
	if i < len(values) {
		return values[i]
	}
	return value
}
