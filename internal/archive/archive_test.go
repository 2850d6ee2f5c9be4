package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

type item struct{ name, text, symlink, hardlink string }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tarOf(items ...item) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, i := range items {
		h := &tar.Header{Name: i.name, Mode: 0o755, Size: int64(len(i.text)), Linkname: i.symlink + i.hardlink}
		if i.symlink != "" {
			h.Typeflag = tar.TypeSymlink
		} else if i.hardlink != "" {
			h.Typeflag = tar.TypeLink
		}
		must(0, w.WriteHeader(h))
		must(io.WriteString(w, i.text))
	}
	must(0, w.Close())
	return out.Bytes()
}

func zipOf(items ...item) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, i := range items {
		h := &zip.FileHeader{Name: i.name, Method: zip.Deflate}
		h.SetMode(0o755)
		if i.symlink != "" {
			h.SetMode(fs.ModeSymlink | 0o777)
		}
		must(io.WriteString(must(w.CreateHeader(h)), i.text+i.symlink))
	}
	must(0, w.Close())
	return out.Bytes()
}

func squeeze(format string, data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	switch format {
	case "tar.xz":
		w = must(xz.NewWriter(&out))
	case "tar.zst":
		w = must(zstd.NewWriter(&out))
	}
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

func save(t *testing.T, data []byte) string {
	name := filepath.Join(t.TempDir(), "archive")
	must(0, os.WriteFile(name, data, 0o644))
	return name
}

func TestEveryFormat(t *testing.T) {
	items := []item{{name: "./v1/bin/tool", text: "program"}, {name: "./v1/tool", symlink: "bin/tool"}}
	archives := map[string][]byte{"tar": tarOf(items...), "zip": zipOf(items...)}
	for _, format := range []string{"tar.gz", "tar.xz", "tar.zst"} {
		archives[format] = squeeze(format, archives["tar"])
	}
	for want, data := range archives {
		file := save(t, data)
		for _, name := range []string{"v1/bin/tool", "./v1/tool"} {
			var got strings.Builder
			if mode, err := Extract(t.Context(), &got, file, name); err != nil || mode != 0o755 || got.String() != "program" {
				t.Errorf("%s, %s: got %q, %v, %v", want, name, &got, mode, err)
			}
		}
		format, members, err := List(t.Context(), file)
		if err != nil || format != want || len(members) != 2 ||
			members[0] != (Member{"./v1/bin/tool", 0o755, true}) || members[1].Regular {
			t.Errorf("%s: listed %s, %v, %v", want, format, members, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	tool := item{name: "tool", text: "program"}
	bomb := item{name: "tool", text: strings.Repeat("\x00", 100<<20)}
	whole := squeeze("tar.gz", tarOf(tool))
	flipped := slices.Clone(whole)
	flipped[len(flipped)-6] ^= 1
	for _, tc := range []struct {
		want string
		data []byte
	}{
		{`"../evil" climbs out`, tarOf(tool, item{name: "../evil"})},
		{`"a/../../evil" climbs out`, zipOf(tool, item{name: "a/../../evil"})},
		{`"/etc/evil" climbs out`, tarOf(tool, item{name: "/etc/evil"})},
		{`written through the link "a"`, tarOf(tool, item{name: "a", symlink: "/etc"}, item{name: "a/evil"})},
		{"leads out of the archive", tarOf(item{name: "tool", symlink: "/etc/shadow"})},
		{"leads out of the archive", tarOf(item{name: "tool", hardlink: "../secret"})},
		{"leads out of the archive", zipOf(item{name: "tool", symlink: "../secret"})},
		{"loop of links", tarOf(item{name: "tool", symlink: "tool"})},
		{`holds "tool" twice`, tarOf(tool, tool)},
		{`no member "tool", but it has "v1/tool"`, tarOf(item{name: "v1/tool"})},
		{"not a regular file", tarOf(item{name: "tool/"})},
		{"decompression bomb", squeeze("tar.zst", tarOf(bomb))},
		{"decompression bomb", zipOf(bomb)},
		{"not a whole tar or zip archive", whole[:len(whole)/2]},
		{"not a whole tar or zip archive", flipped},
		{"not a whole tar or zip archive", []byte("<html>404</html>")},
	} {
		_, err := Extract(t.Context(), io.Discard, save(t, tc.data), "tool")
		if fault, ok := errors.AsType[*Error](err); !ok || !strings.Contains(fault.Reason, tc.want) {
			t.Errorf("want %q, got %v", tc.want, err)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestFullDiskIsNotTheArchivesFault(t *testing.T) {
	if _, err := Extract(t.Context(), fullDisk{}, save(t, tarOf(item{name: "tool", text: "x"})),
		"tool"); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
}

func FuzzExtract(f *testing.F) {
	items := []item{{name: "bin/tool", text: "program"}, {name: "tool", symlink: "bin/tool"}}
	f.Add(tarOf(items...))
	f.Add(zipOf(items...))
	f.Add(squeeze("tar.gz", tarOf(items...)))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := Extract(t.Context(), io.Discard, save(t, data), "tool")
		if _, blamed := errors.AsType[*Error](err); err != nil && !blamed {
			t.Errorf("the machine was blamed: %v", err)
		}
	})
}
