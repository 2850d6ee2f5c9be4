package rpm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
)

// cpioReader reads a payload, and checks it against the header's list of files. Only the header is
// trusted for a file's attributes. The reader knows cpio's "newc" format, and the stripped format
// of large and RPM 6 packages, in which an entry is only an index into the header's list.
type cpioReader struct {
	r      io.Reader
	offset int64
	body   *exactReader

	files   []File
	byPath  map[string]*File
	seen    map[*File]bool
	pending map[*File]int // for each file whose content is still to come, how many of its names are unseen
}

const maxName = 4096

func newCPIOReader(r io.Reader, files []File) *cpioReader {
	c := &cpioReader{
		r: r, body: &exactReader{}, files: files,
		byPath: map[string]*File{}, seen: map[*File]bool{}, pending: map[*File]int{},
	}
	for i := range files {
		f := &files[i]
		c.byPath[f.Path] = f
		if f.hasContent() {
			c.pending[c.first(f)]++
		}
	}
	return c
}

// first returns the first file in the set of hard links that f belongs to.
func (c *cpioReader) first(f *File) *File { return c.byPath[cmp.Or(f.HardLink, f.Path)] }

// next returns the next file that has content, or nil at the end.
func (c *cpioReader) next() (*File, io.Reader, error) {
	for {
		if _, err := io.Copy(io.Discard, c.body); err != nil {
			return nil, nil, err
		}
		f, size, err := c.entry()
		if err != nil {
			return nil, nil, err
		}
		if f == nil {
			return nil, nil, c.checkComplete()
		}
		if c.seen[f] {
			return nil, nil, fmt.Errorf("the payload has %s twice", f.Path)
		}
		c.seen[f] = true
		c.body, c.offset = &exactReader{c.r, size}, c.offset+size
		first := c.first(f)
		_, wanted := c.pending[first]
		switch {
		case wanted && size == f.Size:
			delete(c.pending, first)
			return first, c.body, nil
		case wanted && size == 0: // another of its hard links has the content
			c.pending[first]--
		case wanted || size > maxName:
			return nil, nil, fmt.Errorf("%s has %d bytes in the payload and %d in the header", f.Path, size, f.Size)
		}
	}
}

func (c *cpioReader) checkComplete() error {
	for i := range c.files {
		if _, missing := c.pending[&c.files[i]]; missing {
			return fmt.Errorf("the payload lacks the content of %s", c.files[i].Path)
		}
	}
	return nil
}

// entry reads the next entry's header, and returns its file and the size of its data. At the trailer, the file is nil.
func (c *cpioReader) entry() (f *File, size int64, err error) {
	if _, err := c.read(-c.offset & 3); err != nil {
		return nil, 0, err
	}
	switch magic, err := c.read(6); {
	case err != nil:
		return nil, 0, err
	case magic == "07070X":
		return c.strippedEntry()
	case magic == "070701" || magic == "070702":
		return c.newcEntry()
	}
	return nil, 0, errors.New("the payload is not a cpio archive, or is compressed in an unknown way")
}

func (c *cpioReader) newcEntry() (*File, int64, error) {
	fields, err := c.numbers(13)
	if err != nil {
		return nil, 0, err
	}
	size, nameSize := fields[6], fields[11]
	if nameSize > maxName {
		return nil, 0, fmt.Errorf("the payload has a name of %d bytes", nameSize)
	}
	name, err := c.read(nameSize + -(c.offset+nameSize)&3)
	name, _, _ = strings.Cut(name, "\x00")
	if err != nil || name == "TRAILER!!!" {
		return nil, 0, err
	}
	f := c.byPath["/"+strings.TrimPrefix(strings.TrimPrefix(name, "./"), "/")]
	if f == nil {
		return nil, 0, fmt.Errorf("the payload has %q, which the header does not list", name)
	}
	return f, size, nil
}

func (c *cpioReader) strippedEntry() (*File, int64, error) {
	index, err := c.numbers(1)
	if err != nil {
		return nil, 0, err
	}
	if index[0] >= int64(len(c.files)) {
		return nil, 0, errors.New("the payload has a file that the header does not list")
	}
	f, size := &c.files[index[0]], int64(0)
	if f.Mode&fs.ModeSymlink != 0 {
		size = int64(len(f.Link))
	} else if c.pending[c.first(f)] == 1 {
		size = f.Size
	}
	_, err = c.read(-c.offset & 3)
	return f, size, err
}

func (c *cpioReader) numbers(count int64) ([]int64, error) {
	text, err := c.read(8 * count)
	if err != nil {
		return nil, err
	}
	numbers := make([]int64, count)
	for i := range numbers {
		n, err := strconv.ParseUint(text[8*i:8*i+8], 16, 32)
		if err != nil {
			return nil, errors.New("the payload has a damaged entry")
		}
		numbers[i] = int64(n)
	}
	return numbers, nil
}

func (c *cpioReader) read(n int64) (string, error) {
	data := make([]byte, n)
	_, err := io.ReadFull(c.r, data)
	c.offset += n
	return string(data), err
}

// exactReader reads n bytes of r, and fails if there are fewer.
type exactReader struct {
	r io.Reader
	n int64
}

func (e *exactReader) Read(p []byte) (int, error) {
	if e.n == 0 {
		return 0, io.EOF
	}
	n, err := e.r.Read(p[:min(int64(len(p)), e.n)])
	e.n -= int64(n)
	if err == io.EOF && e.n > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
