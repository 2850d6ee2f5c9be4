package header

import (
	"cmp"
	"path"
	"slices"
)

// String returns an entry of one string.
func String(tag Tag, value string) Entry {
	return Entry{tag, kindString, 1, append([]byte(value), 0)}
}

// Strings returns an entry of a string array.
func Strings(tag Tag, values ...string) Entry {
	e := Entry{Tag: tag, kind: kindStrings, count: len(values)}
	for _, v := range values {
		e.data = append(append(e.data, v...), 0)
	}
	return e
}

// Bytes returns a binary entry.
func Bytes(tag Tag, value []byte) Entry { return Entry{tag, kindBytes, len(value), value} }

// Chars returns an entry of one-byte values.
func Chars(tag Tag, values ...uint64) Entry { return integers(tag, kindChar, values) }

// Int16s returns an entry of 16-bit values.
func Int16s(tag Tag, values ...uint64) Entry { return integers(tag, kindInt16, values) }

// Int32s returns an entry of 32-bit values.
func Int32s(tag Tag, values ...uint64) Entry { return integers(tag, kindInt32, values) }

func integers(tag Tag, k kind, values []uint64) Entry {
	e := Entry{Tag: tag, kind: k, count: len(values)}
	for _, v := range values {
		e.data = append(e.data, be.AppendUint64(nil, v)[8-k.width():]...)
	}
	return e
}

// Paths returns the three entries that hold a list of absolute paths.
func Paths(paths []string) []Entry {
	var dirs, bases []string
	var indexes []uint64
	known := map[string]uint64{}
	for _, p := range paths {
		dir, base := path.Split(p)
		if _, ok := known[dir]; !ok {
			known[dir] = uint64(len(dirs))
			dirs = append(dirs, dir)
		}
		bases, indexes = append(bases, base), append(indexes, known[dir])
	}
	return []Entry{Int32s(DirIndexes, indexes...), Strings(BaseNames, bases...), Strings(DirNames, dirs...)}
}

// New returns a header whose entries all lie in one sealed region, which is
// Signatures or Immutable.
func New(region Tag, entries ...Entry) (*Header, error) {
	index, data := appendEntries(nil, nil, entries)
	first := appendIndex(nil, Entry{Tag: region, kind: kindBytes, count: entrySize}, len(data))
	data = appendIndex(data, Entry{Tag: region, kind: kindBytes, count: entrySize}, -len(index)-entrySize)
	return join(append(first, index...), data)
}

// Amend returns h with more entries, which replace those of the same tags. The
// sealed region stays as it is, so its digests and signatures still hold.
func (h *Header) Amend(entries ...Entry) (*Header, error) {
	index, data := h.split()
	return join(appendEntries(slices.Clone(index), slices.Clone(data), entries))
}

// Sealed reports whether the Immutable region covers the whole header, as it
// must in a package file.
func (h *Header) Sealed() bool {
	index, _ := h.split()
	trailer := h.Bytes(Immutable)
	return len(trailer) == entrySize && Tag(be.Uint32(index)) == Immutable &&
		int(int32(be.Uint32(trailer[8:]))) == -len(index)
}

func appendEntries(index, data []byte, entries []Entry) ([]byte, []byte) {
	byTag := func(a, b Entry) int { return cmp.Compare(a.Tag, b.Tag) }
	for _, e := range slices.SortedStableFunc(slices.Values(entries), byTag) {
		if e.count == 0 { // rpm refuses empty entries
			continue
		}
		for len(data)%max(e.kind.width(), 1) != 0 {
			data = append(data, 0)
		}
		index = appendIndex(index, e, len(data))
		data = append(data, e.data...)
	}
	return index, data
}

func appendIndex(index []byte, e Entry, offset int) []byte {
	for _, field := range []uint32{uint32(e.Tag), uint32(e.kind), uint32(offset), uint32(e.count)} {
		index = be.AppendUint32(index, field)
	}
	return index
}

func join(index, data []byte) (*Header, error) {
	counts := be.AppendUint32(be.AppendUint32(nil, uint32(len(index)/entrySize)), uint32(len(data)))
	return Parse(slices.Concat(counts, index, data))
}
