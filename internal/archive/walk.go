package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/imgforge/imgforge/internal/decompress"
)

var formats = map[string]string{"PK\x03\x04": "zip", "\x1f\x8b": "tar.gz",
	"\xfd7zXZ": "tar.xz", "\x28\xb5\x2f\xfd": "tar.zst", "BZh": "tar.bz2"}

// walk passes each member whose name is safe, and stops at one that is not.
func walk(ctx context.Context, file string, fn func(member) error) (format string, err error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	format, start := "tar", make([]byte, 8)
	_, _ = f.ReadAt(start, 0) // a file this short fails below
	for magic, name := range formats {
		if bytes.HasPrefix(start, []byte(magic)) {
			format = name
		}
	}
	limit := &budget{ctx, info.Size()*maxRatio + slack}
	links, count := map[string]bool{}, 0
	checked := func(m member) error {
		count++
		if count > maxMembers {
			return fault("it has more than %d members", maxMembers)
		}
		if err := checkName(m.name, links); err != nil {
			return err
		}
		if m.mode&fs.ModeSymlink != 0 {
			links[path.Clean(m.name)] = true
		}
		return fn(m)
	}
	if format == "zip" {
		return format, walkZip(f, info.Size(), limit, checked)
	}
	return format, walkTar(f, limit, checked)
}

func walkTar(f *os.File, limit *budget, fn func(member) error) error {
	plain, err := decompress.NewReader(f)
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
		m := member{name: h.Name, mode: h.FileInfo().Mode(),
			open: func() (io.ReadCloser, error) { return limit.wrap(io.NopCloser(archive)), nil }}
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
			body.Close()
			if err != nil {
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
	_, machine := errors.AsType[syscall.Errno](err)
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
	r.left -= int64(n)
	if r.left < 0 {
		return 0, fault("it unpacks to more than %d times its size, as a decompression bomb does", maxRatio)
	}
	return n, err
}
