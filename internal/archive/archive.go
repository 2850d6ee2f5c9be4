// Package archive takes one file out of a tar or zip archive that is not trusted.
package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/imgforge/imgforge/internal/decompress"
)

// An archive may unpack to maxRatio times its size, plus slack. Programs
// compress by about 5 times, and text by 20.
const (
	maxRatio   = 100
	slack      = 64 << 20
	maxMembers = 1_000_000
)

// Error is a fault in an archive, as opposed to one of the machine.
type Error struct{ Reason string }

func (e *Error) Error() string { return e.Reason }

func fault(format string, args ...any) error { return &Error{fmt.Sprintf(format, args...)} }

// member is an entry of either kind of archive.
type member struct {
	name string
	mode fs.FileMode
	link string // what a symbolic or hard link leads to, from the archive's top
	open func() (io.ReadCloser, error)
}

// Extract copies the regular file name from the archive at file to dst, and
// returns its mode. Links inside the archive are followed. If any member climbs
// out of the archive, the whole of it is refused; discard dst after an error.
func Extract(ctx context.Context, dst io.Writer, file, name string) (fs.FileMode, error) {
	want := path.Clean(name)
	for range 8 {
		found, err := extract(ctx, dst, file, want)
		if err != nil || found.link == "" {
			return found.mode, err
		}
		if want = found.link; !staysInside(want) {
			return 0, fault("%q is a link that leads out of the archive", found.name)
		}
	}
	return 0, fault("%q is a loop of links", name)
}

func staysInside(clean string) bool {
	return !path.IsAbs(clean) && clean != ".." && !strings.HasPrefix(clean, "../")
}

func extract(ctx context.Context, dst io.Writer, file, want string) (found member, err error) {
	f, err := os.Open(file)
	if err != nil {
		return found, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return found, err
	}
	limit := &budget{ctx, info.Size()*maxRatio + slack}
	links, count, similar := map[string]bool{}, 0, ""
	err = walk(f, info.Size(), limit, func(m member) error {
		if count++; count > maxMembers {
			return fault("it has more than %d members", maxMembers)
		}
		name := path.Clean(m.name)
		if err := checkName(m.name, links); err != nil {
			return err
		}
		if m.mode&fs.ModeSymlink != 0 {
			links[name] = true
		}
		switch {
		case name != want:
			if similar == "" && path.Base(name) == path.Base(want) && !m.mode.IsDir() {
				similar = fmt.Sprintf(", but it has %q", name)
			}
			return nil
		case found.name != "":
			return fault("it holds %q twice", want)
		}
		found = m
		return copyMember(dst, m)
	})
	if err == nil && found.name == "" {
		err = fault("it has no member %q%s", want, similar)
	}
	return found, err
}

func checkName(name string, links map[string]bool) error {
	if path.IsAbs(name) || strings.Contains("/"+name+"/", "/../") {
		return fault("the member %q climbs out of the archive", name)
	}
	for dir := path.Dir(path.Clean(name)); dir != "."; dir = path.Dir(dir) {
		if links[dir] {
			return fault("the member %q would be written through the link %q", name, dir)
		}
	}
	return nil
}

func copyMember(dst io.Writer, m member) error {
	if m.link != "" {
		return nil
	}
	if !m.mode.IsRegular() {
		return fault("%q is not a regular file", m.name)
	}
	body, err := m.open()
	if err != nil {
		return unreadable(err)
	}
	defer body.Close()
	_, err = io.Copy(dst, faultReader{body})
	return err
}

func walk(f *os.File, size int64, limit *budget, fn func(member) error) error {
	magic := make([]byte, 4)
	if _, err := f.ReadAt(magic, 0); err == nil && bytes.Equal(magic, []byte("PK\x03\x04")) {
		return walkZip(f, size, limit, fn)
	}
	plain, err := decompress.Reader(f)
	if err != nil {
		return unreadable(err)
	}
	defer plain.Close()
	// Both the stream and the members count: a sparse member is larger than its stream.
	stream := (&budget{limit.ctx, limit.left}).wrap(plain)
	for archive := tar.NewReader(stream); ; {
		h, err := archive.Next()
		if err == io.EOF {
			_, err := io.Copy(io.Discard, faultReader{stream}) // reaches the checksum at the end
			return err
		} else if err != nil {
			return unreadable(err)
		}
		m := member{name: h.Name, mode: h.FileInfo().Mode(), open: func() (io.ReadCloser, error) { return limit.wrap(io.NopCloser(archive)), nil }}
		switch h.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeLink:
			m.link = path.Clean(h.Linkname)
		case tar.TypeSymlink:
			m.link = linkTarget(h.Name, h.Linkname)
		}
		if err := fn(m); err != nil {
			return err
		}
	}
}

func walkZip(f *os.File, size int64, limit *budget, fn func(member) error) error {
	archive, err := zip.NewReader(f, size)
	if err != nil {
		return unreadable(err)
	}
	for _, file := range archive.File {
		m := member{name: file.Name, mode: file.Mode(), open: func() (io.ReadCloser, error) {
			body, err := file.Open()
			return limit.wrap(body), err
		}}
		if m.mode&fs.ModeSymlink != 0 {
			body, err := m.open()
			if err != nil {
				return unreadable(err)
			}
			target, err := io.ReadAll(io.LimitReader(body, 4096))
			if body.Close(); err != nil {
				return unreadable(err)
			}
			m.link = linkTarget(m.name, string(target))
		}
		if err := fn(m); err != nil {
			return err
		}
	}
	return nil
}

func linkTarget(name, link string) string {
	if path.IsAbs(link) {
		return link
	}
	return path.Join(path.Dir(path.Clean(name)), link)
}

// unreadable blames the archive for err, unless the machine or the caller caused it.
func unreadable(err error) error {
	_, machine := errors.AsType[*fs.PathError](err)
	_, blamed := errors.AsType[*Error](err)
	if machine || blamed || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fault("it is not a whole tar or zip archive: %v", err)
}

// faultReader tells a failed read from a failed write.
type faultReader struct{ io.Reader }

func (r faultReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = unreadable(err)
	}
	return n, err
}

// budget is how many more bytes may be unpacked.
type budget struct {
	ctx  context.Context
	left int64
}

func (b *budget) wrap(r io.ReadCloser) io.ReadCloser { return budgetReader{r, b} }

type budgetReader struct {
	io.ReadCloser
	*budget
}

func (r budgetReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.ReadCloser.Read(p)
	if r.left -= int64(n); r.left < 0 {
		return 0, fault("it unpacks to more than %d times its size, as a decompression bomb does", maxRatio)
	}
	return n, err
}
