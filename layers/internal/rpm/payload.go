package rpm

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/imgforge/imgforge/internal/decompress"
)

// maxTrailing allows for the padding that cpio puts after its last entry.
const maxTrailing = 64 << 10

// Verify checks the payload against the header, without unpacking it if the
// header has a digest of the whole.
func (a *Archive) Verify() error {
	if a.payloadDigest.Hex == "" {
		return a.Walk(func(*File, io.Reader) error { return nil })
	}
	return a.readPayload(func(io.Reader) error { return nil })
}

// Walk calls fn with the content of each regular file, in the payload's order. It leaves out
// ghosts and the files that have a HardLink. fn does not have to read the whole content.
//
// A file's digest is checked after fn returns, and the payload's digest at the end, so trust
// nothing until Walk has returned nil. An error of fn is returned unchanged.
func (a *Archive) Walk(fn func(f *File, body io.Reader) error) error {
	return a.readPayload(func(packed io.Reader) error {
		plain, err := decompress.NewReader(packed)
		if err != nil {
			return a.fault(err)
		}
		defer plain.Close()
		for entries := newCPIOReader(plain, a.Files); ; {
			f, body, err := entries.next()
			if err != nil {
				return a.fault(err)
			}
			if f == nil {
				return a.checkEnd(plain)
			}
			if err := a.readFile(f, body, fn); err != nil {
				return err
			}
		}
	})
}

// readPayload passes the compressed payload to use, and then checks the payload's digest.
func (a *Archive) readPayload(use func(io.Reader) error) error {
	file, err := os.Open(a.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(a.payloadOffset, io.SeekStart); err != nil {
		return err
	}
	if a.payloadDigest.Hex == "" {
		return use(file)
	}
	h := a.payloadDigest.newHash()
	if err := use(io.TeeReader(file, h)); err != nil {
		return err
	}
	if _, err := io.Copy(h, file); err != nil {
		return err
	}
	if !a.payloadDigest.matchesHash(h) {
		return a.fault(errors.New("the payload does not match the digest in the header"))
	}
	return nil
}

// readFile passes one file to fn, and then checks the file's digest.
func (a *Archive) readFile(f *File, body io.Reader, fn func(*File, io.Reader) error) error {
	h := f.Digest.newHash()
	source := &watchedReader{r: io.TeeReader(body, h)}
	if err := fn(f, source); err != nil && source.err == nil {
		return err
	}
	if source.err != nil {
		return a.fault(source.err)
	}
	if _, err := io.Copy(io.Discard, source); err != nil {
		return a.fault(err)
	}
	if !f.Digest.matchesHash(h) {
		return a.fault(fmt.Errorf("%s does not match its digest in the header", f.Path))
	}
	return nil
}

func (a *Archive) checkEnd(plain io.Reader) error {
	switch _, err := io.CopyN(io.Discard, plain, maxTrailing); err {
	case io.EOF:
		return nil
	case nil:
		return a.fault(errors.New("the payload goes on after its last file: it looks like a decompression bomb"))
	default:
		return a.fault(err)
	}
}
