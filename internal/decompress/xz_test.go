package decompress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	decoder "github.com/mikelolasagasti/xz"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

// sample mixes text, noise that does not compress, and repeats from near and far.
func sample(size int) []byte {
	random, data := rand.New(rand.NewPCG(1, uint64(size))), []byte("start")
	for len(data) < size {
		switch kind := random.IntN(5000); {
		case kind == 0:
			for range 150_000 {
				data = append(data, byte(random.Uint32()))
			}
		case kind < 2000:
			data = append(data, byte('a'+random.IntN(20)))
		default:
			distance := 1 + random.IntN(min(len(data), 1<<random.IntN(18)))
			for range random.IntN(1 << random.IntN(11)) {
				data = append(data, data[len(data)-distance])
			}
		}
	}
	return data[:size]
}

func pack(t testing.TB, config xz.WriterConfig, data []byte) []byte {
	var packed bytes.Buffer
	w, err := config.NewWriter(&packed)
	if err == nil {
		_, err = w.Write(data)
	}
	if err != nil || w.Close() != nil {
		t.Fatal("cannot compress the sample: ", err)
	}
	return packed.Bytes()
}

func unpack(packed []byte) ([]byte, error) {
	plain, err := NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	return io.ReadAll(plain)
}

func TestRoundTrip(t *testing.T) {
	for name, c := range map[string]struct {
		size   int
		config xz.WriterConfig
	}{
		"empty":    {0, xz.WriterConfig{}},
		"no check": {1000, xz.WriterConfig{NoCheckSum: true}},
		"blocks":   {500_000, xz.WriterConfig{BlockSize: 100_001, CheckSum: xz.CRC32}},
		"the window moves": {5 << 20,
			xz.WriterConfig{DictCap: 128 << 10, CheckSum: xz.SHA256, Properties: &lzma.Properties{LC: 1, LP: 3, PB: 4}}},
	} {
		want := sample(c.size)
		if got, err := unpack(pack(t, c.config, want)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: %d of %d bytes, %v", name, len(got), len(want), err)
		}
	}
}

func TestStreamsFollowEachOther(t *testing.T) {
	one := pack(t, xz.WriterConfig{}, []byte("one"))
	if got, err := unpack(slices.Concat(one, make([]byte, 8), one, make([]byte, 4))); err != nil || string(got) != "oneone" {
		t.Errorf("%q, %v", got, err)
	}
	if _, err := unpack(append(one, "and then some text"...)); err == nil {
		t.Error("accepted text after the stream")
	}
}

func TestDamageGivesNoWrongData(t *testing.T) {
	want := sample(3000)
	packed := pack(t, xz.WriterConfig{DictCap: 4096}, want)
	for i := len(xzMagic); i < len(packed); i++ { // without the magic, it counts as not compressed
		if _, err := unpack(packed[:i]); err == nil {
			t.Errorf("accepted a cut at %d", i)
		}
		changed := slices.Clone(packed)
		changed[i] ^= 1 << (i % 8)
		if got, err := unpack(changed); err == nil && !bytes.Equal(got, want) {
			t.Errorf("accepted a change at %d", i)
		}
	}
}

func TestDictionaryIsBounded(t *testing.T) {
	packed := pack(t, xz.WriterConfig{DictCap: 4096}, []byte("x"))
	// The first block's header follows the stream's 12 bytes. It has the dictionary's size at 4, and ends in its CRC.
	header := packed[12:24]
	header[4] = lzma.EncodeDictCap(2 * maxWindow)
	binary.LittleEndian.PutUint32(header[8:], crc32.ChecksumIEEE(header[:8]))
	if _, err := unpack(packed); !errors.Is(err, decoder.ErrMemlimit) {
		t.Error(err)
	}
}
