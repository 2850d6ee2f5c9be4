package unxz

// input holds one chunk's compressed bytes. Its size lets a 16-bit index go
// unchecked; reading too far shows when the chunk ends.
type input [1 << 16]byte

// chance is the odds that a bit is 0, out of 1<<chanceBits.
type chance uint16

const (
	chanceBits = 11
	evenChance = 1 << (chanceBits - 1)
	adaptShift = 5
)

// coder is the range decoder. It is passed by value so that it stays in
// registers, and fill, bit and step must stay small enough to be inlined.
type coder struct{ width, code, at uint32 }

// fill must come before each bit.
func (c coder) fill(in *input) coder {
	if c.width < 1<<24 {
		return coder{c.width << 8, c.code<<8 | uint32(in[uint16(c.at)]), c.at + 1}
	}
	return c
}

// bit decodes a bit that the caller branches on.
func (c coder) bit(p *chance) (coder, bool) {
	bound := c.width >> chanceBits * uint32(*p)
	if c.code < bound {
		*p += (1<<chanceBits - *p) >> adaptShift
		return coder{bound, c.code, c.at}, false
	}
	*p -= *p >> adaptShift
	return coder{c.width - bound, c.code - bound, c.at}, true
}

// step is bit without a branch, for bits that a processor cannot predict. zero is
// all ones if the bit is 0. The caller adapts the chance.
func (c coder) step(p chance) (_ coder, zero uint32) {
	bound := c.width >> chanceBits * uint32(p)
	zero = uint32((uint64(c.code) - uint64(bound)) >> 32)
	return coder{bound&zero | (c.width-bound)&^zero, c.code - bound&^zero, c.at}, zero
}

// adapt moves p as bit does.
func (p chance) adapt(zero uint32) chance {
	const ceiling = 1<<chanceBits - 1<<adaptShift + 1
	return p - chance((int32(p)-int32(zero&ceiling))>>adaptShift)
}

// tree decodes a number below len(chances), a power of two, highest bit first.
func (c coder) tree(in *input, chances []chance) (coder, uint32) {
	node := uint(1)
	for node < uint(len(chances)) {
		var zero uint32
		p := chances[node]
		c, zero = c.fill(in).step(p)
		chances[node] = p.adapt(zero)
		node = node<<1 + uint(zero+1)
	}
	return c, uint32(node) - uint32(len(chances))
}

// matchedLiteral decodes a byte with chances of their own for as long as its bits
// are those of expected.
func (c coder) matchedLiteral(in *input, chances *literalChances, expected uint32) (coder, uint32) {
	node, agrees := uint32(1), uint32(0x100)
	for node < 0x100 {
		var zero uint32
		expected <<= 1
		p := &chances[agrees+expected&agrees+node]
		c, zero = c.fill(in).step(*p)
		*p = p.adapt(zero)
		node = node<<1 + zero + 1
		agrees &= expected ^ zero
	}
	return c, node - 0x100
}

// direct decodes count bits of even chance.
func (c coder) direct(in *input, count uint32) (_ coder, value uint32) {
	for range count {
		c = c.fill(in)
		c.width >>= 1
		zero := uint32(int32(c.code-c.width) >> 31)
		c.code -= c.width &^ zero
		value = value<<1 + zero + 1
	}
	return c, value
}
