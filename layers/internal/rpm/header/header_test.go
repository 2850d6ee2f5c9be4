package header_test

import (
	"slices"
	"testing"

	"github.com/imgforge/imgforge/layers/internal/rpm/header"
)

func sample(t testing.TB) *header.Header {
	h, err := header.New(header.Immutable, header.String(header.Name, "a"), header.Int16s(header.FileModes, 1, 0xffff),
		header.Strings(header.BaseNames, "x", ""), header.Bytes(header.SigMD5, []byte{0, 1}))
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestAmendReplacesAndUnseals(t *testing.T) {
	h := sample(t)
	amended, err := h.Amend(header.Strings(header.BaseNames, "y"))
	if err != nil || !h.Sealed() || amended.Sealed() {
		t.Fatalf("error: %v; sealed before: %v", err, h.Sealed())
	}
	if !slices.Equal(h.Strings(header.BaseNames), []string{"x", ""}) ||
		!slices.Equal(amended.Strings(header.BaseNames), []string{"y"}) ||
		!slices.Equal(amended.Ints(header.FileModes), []uint64{1, 0xffff}) || amended.Ints(header.Name) != nil {
		t.Errorf("%q", amended.Blob())
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f).Blob())
	f.Fuzz(func(t *testing.T, blob []byte) {
		h, err := header.Parse(blob)
		if err != nil {
			return
		}
		h.Sealed()
		amended, err := h.Amend(header.Int32s(header.InstallTime, 7))
		if err != nil || amended.Int(header.InstallTime) != 7 {
			t.Fatalf("amending: %v", err)
		}
		for _, tag := range []header.Tag{header.Name, header.FileModes, header.BaseNames, header.SigMD5} {
			if !slices.Equal(h.Strings(tag), amended.Strings(tag)) || !slices.Equal(h.Ints(tag), amended.Ints(tag)) {
				t.Errorf("tag %d changed", tag)
			}
		}
	})
}
