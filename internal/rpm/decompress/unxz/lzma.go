package unxz

import (
	"encoding/binary"
	"math/bits"
)

const (
	states        = 12 // each names the kinds of the last few symbols
	literalStates = 7  // below this, the last was a literal
	positions     = 16
	minMatch      = 2
	alignBits     = 4
	modelledSlots = 14 // distances in later slots have direct bits
)

type literalChances [0x300]chance

type lengthChances struct {
	beyondShort, beyondMedium chance
	short, medium             [positions][8]chance
	long                      [256]chance
}

// model is what LZMA has learnt of the data so far.
type model struct {
	contextBits, literalMask, positionMask uint

	state  uint
	recent [4]uint32 // the last distances, less one

	isMatch, isLongRepeat                 [states][positions]chance
	isRepeat, notFirst, notSecond, isLast [states]chance
	slots                                 [4][64]chance
	near                                  [modelledSlots][32]chance
	align                                 [1 << alignBits]chance
	matchLength, repeatLength             lengthChances
	literals                              [16]literalChances
}

// configure takes the byte that packs LZMA's lc, lp and pb.
func (m *model) configure(properties byte) bool {
	lc, lp, pb := uint(properties%9), uint(properties/9%5), uint(properties/45)
	m.contextBits, m.literalMask, m.positionMask = lc, 1<<lp-1, 1<<pb-1
	return lc+lp <= 4 && pb <= 4
}

func (m *model) reset() {
	m.state, m.recent = 0, [4]uint32{}
	even(m.isRepeat[:], m.notFirst[:], m.notSecond[:], m.isLast[:], m.align[:])
	for i := range states {
		even(m.isMatch[i][:], m.isLongRepeat[i][:])
	}
	for i := range m.slots {
		even(m.slots[i][:])
	}
	for i := range m.near {
		even(m.near[i][:])
	}
	for i := range m.literals {
		even(m.literals[i][:])
	}
	for _, l := range []*lengthChances{&m.matchLength, &m.repeatLength} {
		l.beyondShort, l.beyondMedium = evenChance, evenChance
		even(l.long[:])
		for i := range positions {
			even(l.short[i][:], l.medium[i][:])
		}
	}
}

func even(lists ...[]chance) {
	for _, list := range lists {
		for i := range list {
			list[i] = evenChance
		}
	}
}

// The state that follows each state, by the kind of symbol.
var (
	afterLiteral     = [states]uint{0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 4, 5}
	afterMatch       = [states]uint{7, 7, 7, 7, 7, 7, 7, 10, 10, 10, 10, 10}
	afterRepeat      = [states]uint{8, 8, 8, 8, 8, 8, 8, 11, 11, 11, 11, 11}
	afterShortRepeat = [states]uint{9, 9, 9, 9, 9, 9, 9, 11, 11, 11, 11, 11}
)

// decode fills out[at:] from size bytes of in, and reports whether they were
// sound. out[:at] is what came before, less a multiple of 16 bytes.
func (m *model) decode(in *input, size int, out []byte, at int) bool {
	c := coder{width: 1<<32 - 1, code: binary.BigEndian.Uint32(in[1:]), at: 5}
	for at < len(out) {
		var isMatch bool
		position := uint(at) & m.positionMask % positions
		if c, isMatch = c.fill(in).bit(&m.isMatch[m.state][position]); !isMatch {
			c = m.literal(c, in, out, at)
			at++
			continue
		}
		var length uint32
		c, length = m.match(c, in, position)
		end := at + int(length)
		if uint64(m.recent[0]) >= uint64(at) || end > len(out) {
			return false
		}
		// A match may overlap itself, and then repeats.
		for from := at - int(m.recent[0]) - 1; at < end; {
			at += copy(out[at:end], out[from:at])
		}
	}
	c = c.fill(in)
	return in[0] == 0 && c.code == 0 && int(c.at) == size
}

func (m *model) literal(c coder, in *input, out []byte, at int) coder {
	var previous uint
	if at > 0 {
		previous = uint(out[at-1])
	}
	shift := m.contextBits & 7
	chances := &m.literals[((uint(at)&m.literalMask<<8|previous)<<shift>>8)%16]
	var value uint32
	if m.state < literalStates {
		c, value = c.tree(in, chances[:0x100])
	} else {
		c, value = c.matchedLiteral(in, chances, uint32(out[at-int(m.recent[0])-1]))
	}
	out[at], m.state = byte(value), afterLiteral[m.state]
	return c
}

// match returns the length to copy, and leaves the distance in m.recent[0].
func (m *model) match(c coder, in *input, position uint) (_ coder, length uint32) {
	var set bool
	state, r := m.state, &m.recent
	if c, set = c.fill(in).bit(&m.isRepeat[state]); !set {
		m.state, r[3], r[2], r[1] = afterMatch[state], r[2], r[1], r[0]
		c, length = m.matchLength.decode(c, in, position)
		c, r[0] = m.distance(c, in, length)
		return c, length
	}
	if c, set = c.fill(in).bit(&m.notFirst[state]); !set {
		if c, set = c.fill(in).bit(&m.isLongRepeat[state][position]); !set {
			m.state = afterShortRepeat[state]
			return c, 1
		}
	} else if c, set = c.fill(in).bit(&m.notSecond[state]); !set {
		r[0], r[1] = r[1], r[0]
	} else if c, set = c.fill(in).bit(&m.isLast[state]); !set {
		r[0], r[1], r[2] = r[2], r[0], r[1]
	} else {
		r[0], r[1], r[2], r[3] = r[3], r[0], r[1], r[2]
	}
	m.state = afterRepeat[state]
	return m.repeatLength.decode(c, in, position)
}

func (l *lengthChances) decode(c coder, in *input, position uint) (coder, uint32) {
	var beyond bool
	chances, least := l.short[position][:], uint32(minMatch)
	if c, beyond = c.fill(in).bit(&l.beyondShort); beyond {
		chances, least = l.medium[position][:], minMatch+8
		if c, beyond = c.fill(in).bit(&l.beyondMedium); beyond {
			chances, least = l.long[:], minMatch+16
		}
	}
	c, length := c.tree(in, chances)
	return c, least + length
}

// distance decodes a slot, which gives the two highest bits and how many follow.
// Those that have chances come lowest first.
func (m *model) distance(c coder, in *input, length uint32) (coder, uint32) {
	c, slot := c.tree(in, m.slots[min(length-minMatch, 3)][:])
	if slot < 4 {
		return c, slot
	}
	count := slot>>1 - 1
	top := (2 | slot&1) << count
	if slot < modelledSlots {
		c, low := c.tree(in, m.near[slot][:1<<count])
		return c, top | uint32(bits.Reverse8(uint8(low)))>>(8-count)
	}
	c, middle := c.direct(in, count-alignBits)
	c, low := c.tree(in, m.align[:])
	return c, top | middle<<alignBits | uint32(bits.Reverse8(uint8(low)))>>(8-alignBits)
}
