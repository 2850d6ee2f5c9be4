//go:build real

package decompress

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestRealXZ(t *testing.T) {
	program, err := os.ReadFile(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	for options, want := range map[string][]byte{
		"-0 --check=sha256":                   bytes.Repeat(program, 2), // the window has to move
		"-9e":                                 program[:1<<20],
		"-1 --threads=2 --block-size=300KiB":  program[:1<<20],
		"--lzma2=lc=0,lp=4,pb=0 --check=none": program[:1<<19],
		"--x86 --lzma2=preset=0":              program[:1<<20],
		"-6":                                  nil,
	} {
		xz := exec.Command("xz", strings.Fields(options)...)
		xz.Stdin = bytes.NewReader(want)
		packed, err := xz.Output()
		if err != nil {
			t.Fatal(err)
		}
		plain, err := NewReader(bytes.NewReader(packed))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(plain); err != nil || !bytes.Equal(got, want) {
			t.Errorf("xz %s: %d of %d bytes, %v", options, len(got), len(want), err)
		}
		plain.Close()
	}
}
