package unxz

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	reference "github.com/mikelolasagasti/xz"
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

const limit = 8 << 20

func unpack(packed []byte) ([]byte, error) {
	return io.ReadAll(io.LimitReader(NewReader(bytes.NewReader(packed), limit), 2*limit))
}

func TestRoundTrip(t *testing.T) {
	for name, c := range map[string]struct {
		size   int
		config xz.WriterConfig
	}{
		"empty":            {0, xz.WriterConfig{}},
		"no check":         {1000, xz.WriterConfig{NoCheckSum: true}},
		"blocks":           {500_000, xz.WriterConfig{BlockSize: 100_001, CheckSum: xz.CRC32}},
		"the window moves": {5 << 20, xz.WriterConfig{DictCap: 128 << 10, CheckSum: xz.SHA256, Properties: &lzma.Properties{LC: 1, LP: 3, PB: 4}}},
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

func TestEveryCutAndChangeIsRefused(t *testing.T) {
	packed := pack(t, xz.WriterConfig{DictCap: 4096}, sample(3000))
	for i := 1; i < len(packed); i++ {
		if _, err := unpack(packed[:i]); err != io.ErrUnexpectedEOF {
			t.Errorf("cut at %d: %v", i, err)
		}
		changed := slices.Clone(packed)
		changed[i] ^= 1 << (i % 8)
		if _, err := unpack(changed); err == nil {
			t.Errorf("accepted a change at %d", i)
		}
	}
}

func TestDictionaryIsBounded(t *testing.T) {
	if _, err := unpack(pack(t, xz.WriterConfig{DictCap: 2 * limit}, []byte("x"))); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Error(err)
	}
}

// Whatever another decoder accepts must come out the same.
func FuzzReader(f *testing.F) {
	for _, size := range []int{1, 300, 5000} {
		f.Add(pack(f, xz.WriterConfig{DictCap: 4096, NoCheckSum: true}, sample(size)))
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		got, err := unpack(packed)
		other, otherErr := reference.NewReader(bytes.NewReader(packed), limit)
		if otherErr != nil || !Handles(packed) {
			return
		}
		if want, otherErr := io.ReadAll(io.LimitReader(other, 2*limit)); otherErr == nil && (err != nil || !bytes.Equal(got, want)) {
			t.Errorf("%d bytes and %v, want %d bytes", len(got), err, len(want))
		}
	})
}
