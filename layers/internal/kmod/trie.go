package kmod

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// record is one entry of a binary index. Of the values of one key, that of the lowest priority comes first.
type record struct {
	key, value string
	priority   int
}

// These constants are from version 2.1 of kmod's binary index format. A reference to a node is
// the node's offset, with top bits that say which of the three optional parts the node has.
const (
	trieMagic   = 0xB007F457
	trieVersion = 0x00020001

	hasPrefix   = 1 << 31
	hasValues   = 1 << 30
	hasChildren = 1 << 29
)

// encodeTrie returns a binary index: a radix tree of the keys.
func encodeTrie(records []record) []byte {
	byKey := func(a, b record) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.priority, b.priority)) }
	slices.SortStableFunc(records, byKey)
	out, root := appendNode(make([]byte, 12), records, 0)
	for i, word := range []uint32{trieMagic, trieVersion, root} {
		binary.BigEndian.PutUint32(out[4*i:], word)
	}
	return out
}

// appendNode appends the node for some records, after the node's children, and returns the
// reference to the node. The records are sorted, and their keys have the same first depth bytes.
func appendNode(out []byte, records []record, depth int) ([]byte, uint32) {
	if len(records) == 0 {
		return append(out, 0), uint32(len(out)) | hasPrefix // an empty index still has a root
	}
	first, last := records[0].key, records[len(records)-1].key
	end := depth
	for end < len(first) && first[end] == last[end] {
		end++
	}
	values := leading(records, func(r record) bool { return len(r.key) == end })
	longer := records[len(values):]
	var children []byte
	if len(longer) > 0 {
		low, high := longer[0].key[end], last[end]
		children = []byte{low, high}
		for c := int(low); c <= int(high); c++ {
			var child uint32
			if group := leading(longer, func(r record) bool { return int(r.key[end]) == c }); len(group) > 0 {
				out, child = appendNode(out, group, end+1)
				longer = longer[len(group):]
			}
			children = binary.BigEndian.AppendUint32(children, child)
		}
	}
	node := uint32(len(out))
	if end > depth {
		node, out = node|hasPrefix, append(out, first[depth:end]+"\x00"...)
	}
	if children != nil {
		node, out = node|hasChildren, append(out, children...)
	}
	if len(values) > 0 {
		node, out = node|hasValues, binary.BigEndian.AppendUint32(out, uint32(len(values)))
		for _, r := range values {
			out = append(binary.BigEndian.AppendUint32(out, uint32(r.priority)), r.value+"\x00"...)
		}
	}
	return out, node
}

// leading returns the records before the first that does not match.
func leading(records []record, match func(record) bool) []record {
	n := 0
	for n < len(records) && match(records[n]) {
		n++
	}
	return records[:n]
}
