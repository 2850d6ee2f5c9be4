package media

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/imgforge/imgforge/internal/decompress"
	"github.com/imgforge/imgforge/internal/interrupt"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
	// holeSize is the shortest run of zeros that a copy leaves unallocated.
	holeSize = 64 << 10
)

func roundUp(size, unit int64) int64 { return (size + unit - 1) / unit * unit }

// createPrivate creates a new file that only its owner can read, and lets write fill it.
func createPrivate(path string, write func(*os.File) error) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(write(f), f.Close())
}

// sparseWriter writes to an empty file, and leaves a hole for each block that is all zeros.
type sparseWriter struct {
	file *os.File
	size int64
}

var zeros [holeSize]byte

func (w *sparseWriter) Write(p []byte) (int, error) {
	for block := range slices.Chunk(p, holeSize) {
		if !bytes.Equal(block, zeros[:len(block)]) {
			if _, err := w.file.WriteAt(block, w.size); err != nil {
				return 0, err
			}
		}
		w.size += int64(len(block))
	}
	return len(p), nil
}

// unpack decompresses a file into w.
func unpack(ctx context.Context, w io.Writer, path string) (size int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	plain, err := decompress.NewReader(f)
	if err != nil {
		return 0, err
	}
	defer plain.Close()
	return io.CopyBuffer(w, interrupt.Reader(ctx, plain), make([]byte, mebibyte))
}

// copyFile copies only the parts of a file that are not holes. Some filesystems share those parts instead of storing
// them twice.
func copyFile(ctx context.Context, to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	size, err := source.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	return createPrivate(to, func(f *os.File) error {
		for offset := int64(0); offset < size && ctx.Err() == nil; {
			start, end := nextData(source, offset, size)
			end = min(end, start+256*mebibyte)
			_, seekSource := source.Seek(start, io.SeekStart)
			_, seekCopy := f.Seek(start, io.SeekStart)
			if err := errors.Join(seekSource, seekCopy); err != nil {
				return err
			}
			if _, err := io.CopyN(f, source, end-start); err != nil {
				return err
			}
			offset = end
		}
		return errors.Join(context.Cause(ctx), f.Truncate(size))
	})
}

// nextData returns the next part of f that is not a hole.
func nextData(f *os.File, offset, size int64) (start, end int64) {
	start, err := f.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	}
	if err == nil {
		end, err = f.Seek(start, unix.SEEK_HOLE)
	}
	if err != nil { // the filesystem cannot tell
		return offset, size
	}
	return start, end
}

// linkFile makes a hard link to a public file that nobody changes or, failing that, a copy.
func linkFile(ctx context.Context, to, from string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	if err := copyFile(ctx, to, from); err != nil {
		return err
	}
	return os.Chmod(to, 0o644)
}
