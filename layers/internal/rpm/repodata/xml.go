// Package repodata reads the metadata of RPM repositories: metalinks,
// repomd.xml, and the primary and filelists documents. Each function takes a
// name for its messages, and returns a fault in the document as a diag.List.
package repodata

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/imgforge/imgforge/internal/decompress"
	"github.com/imgforge/imgforge/internal/diag"
)

// A document may unpack to freeBytes, and beyond that to maxRatio times its
// packed size, up to maxBytes. Fedora's unpack to about 15 times, and under 1 GiB.
const (
	freeBytes = 32 << 20
	maxRatio  = 200
	maxBytes  = 16 << 30
	maxToken  = 8 << 20
	maxDepth  = 32
)

// document is an XML stream. Names count without their namespaces.
type document struct {
	decoder *xml.Decoder
	source  *source
	plain   *bufio.Reader
	offset  int64 // of the next byte of plain
	limit   int64 // the offset that the current token may reach
	depth   int
}

// source counts the packed bytes and remembers a failure to read them.
type source struct {
	r     io.Reader
	count atomic.Int64
	err   atomic.Pointer[error]
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	s.count.Add(int64(n))
	if err != nil && err != io.EOF {
		s.err.Store(&err)
	}
	return n, err
}

// read calls visit for each child of the document's root element.
func read(name string, r io.Reader, root string, visit func(*document, xml.StartElement) error) error {
	d := &document{source: &source{r: r}}
	plain, err := decompress.NewReader(d.source)
	if err == nil {
		d.plain = bufio.NewReaderSize(plain, 64<<10)
		d.decoder = xml.NewDecoder(d)
		err = d.root(root, visit)
		plain.Close()
	}
	if failure := d.source.err.Load(); failure != nil {
		return fmt.Errorf("reading %s: %w", name, *failure)
	} else if err == nil {
		return nil
	}
	at := diag.Pos{File: name}
	if d.decoder != nil {
		at.Line, _ = d.decoder.InputPos()
	}
	return fault(at, err)
}

func fault(at diag.Pos, err error) error {
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		err = errors.New(syntax.Msg)
	} else if err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it ends early")
	}
	return diag.Errorf(at, "repodata", "bad repository metadata: %v", err).Err()
}

func (d *document) root(name string, visit func(*document, xml.StartElement) error) error {
	for {
		token, err := d.token()
		if err != nil {
			return err
		}
		start, ok := token.(xml.StartElement)
		if !ok {
			continue
		}
		if start.Name.Local != name {
			return fmt.Errorf("it starts with <%s>, not <%s>", start.Name.Local, name)
		}
		if err := d.children(func(e xml.StartElement) error { return visit(d, e) }); err != nil {
			return err
		}
		return d.drain()
	}
}

// drain reads to the end, where a compressed stream has its own checksum.
func (d *document) drain() error {
	for {
		if _, err := d.token(); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Read only makes a document an io.Reader; the decoder calls ReadByte.
func (d *document) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

func (d *document) ReadByte() (byte, error) {
	d.offset++
	if d.offset > d.limit {
		return 0, errors.New("it unpacks to too much: it looks like a decompression bomb")
	}
	return d.plain.ReadByte()
}

func (d *document) token() (xml.Token, error) {
	d.limit = min(d.offset+maxToken, freeBytes+maxRatio*d.source.count.Load(), maxBytes)
	token, err := d.decoder.RawToken()
	switch token.(type) {
	case xml.StartElement:
		d.depth++
		if d.depth > maxDepth {
			return nil, errors.New("its elements nest too deeply")
		}
	case xml.EndElement:
		d.depth--
	}
	return token, err
}

// children calls visit for each child of the element just entered, skips what
// visit leaves of it, and then leaves the element.
func (d *document) children(visit func(xml.StartElement) error) error {
	for depth := d.depth; d.depth >= depth; {
		token, err := d.token()
		if err != nil {
			return err
		}
		if start, ok := token.(xml.StartElement); ok && d.depth == depth+1 {
			if err := visit(start); err != nil {
				return err
			}
		}
	}
	return nil
}

// text stores the text of the element just entered, and leaves it.
func (d *document) text(into *string) error {
	text := ""
	for depth := d.depth; d.depth >= depth; {
		token, err := d.token()
		if err != nil {
			return err
		}
		if data, ok := token.(xml.CharData); ok {
			text += string(data)
			if len(text) > maxText {
				return errors.New("a value is too long")
			}
		}
	}
	*into = strings.TrimSpace(text)
	return nil
}

const maxText = 64 << 10

func attribute(e xml.StartElement, name string) string {
	for _, a := range e.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// checkLocation keeps a location from naming another server or a parent folder.
func checkLocation(href string) error {
	first, _, _ := strings.Cut(href, "/")
	if first == "" || strings.HasSuffix(first, ":") || slices.Contains(strings.Split(href, "/"), "..") {
		return fmt.Errorf("the location %q is not inside the repository", href)
	}
	return nil
}

func isWebAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
}
