// Package repodata reads the metadata of RPM repositories: metalinks,
// repomd.xml, and the primary and filelists documents. Each function takes a
// name for its messages, and returns a fault in the document as a diag.List.
package repodata

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/imgforge/imgforge/internal/decompress"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// These limits stop decompression bombs. A document may unpack to freeBytes, and beyond that to maxRatio
// times its packed size, up to maxBytes. Fedora's unpack to about 15 times their size, and to under 1 GiB.
const (
	freeBytes  = 32 << 20
	maxRatio   = 200
	maxBytes   = 16 << 30
	maxElement = 64 << 20 // bytes of an element that is decoded whole, such as a package
	maxToken   = 8 << 20
	maxText    = 64 << 10
	maxDepth   = 32
)

// decodeEach decodes, one at a time, each element of the given name in a document that may be compressed.
func decodeEach[T any](name string, r io.Reader, root, element string, visit func(*T) error) error {
	packed := &countingReader{r: r}
	at := diag.Pos{File: name}
	plain, err := decompress.NewReader(packed)
	if err == nil {
		d := &document{packed: packed, plain: bufio.NewReaderSize(plain, 64<<10)}
		d.raw = xml.NewDecoder(d)
		err = decodeElements(d, root, element, visit)
		at.Line, _ = d.raw.InputPos()
		plain.Close()
	}
	if packed.err != nil {
		return fmt.Errorf("reading %s: %w", name, packed.err)
	} else if err != nil {
		return fault(at, err)
	}
	return nil
}

// decodeElements reads to the very end, because a compressed stream has its own checksum there.
func decodeElements[T any](d *document, root, element string, visit func(*T) error) error {
	decoder := xml.NewTokenDecoder(d)
	for hasRoot := false; ; {
		d.elementStart = d.offset
		token, err := decoder.Token()
		switch start, isStart := token.(xml.StartElement); {
		case err == io.EOF && hasRoot:
			return nil
		case err != nil:
			return err
		case !isStart:
		case !hasRoot && start.Name.Local != root:
			return fmt.Errorf("it starts with <%s>, not <%s>", start.Name.Local, root)
		case !hasRoot:
			hasRoot = true
		case start.Name.Local == element:
			var value T
			if err := decoder.DecodeElement(&value, &start); err != nil {
				return err
			}
			if err := visit(&value); err != nil {
				return err
			}
		}
	}
}

// fault blames the document for err.
func fault(at diag.Pos, err error) error {
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		err = errors.New(syntax.Msg)
	} else if err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it ends early")
	}
	return diag.Errorf(at, "repodata", "bad repository metadata: %v", err).Err()
}

// countingReader counts the packed bytes, and remembers a failure to read them.
type countingReader struct {
	r     io.Reader
	count int64
	err   error
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.count += int64(n)
	if err != nil && err != io.EOF {
		c.err = err
	}
	return n, err
}

// document is a stream of XML tokens that keeps to the limits.
type document struct {
	raw          *xml.Decoder
	packed       *countingReader
	plain        *bufio.Reader
	offset       int64 // of the next byte of plain
	elementStart int64 // the offset of the element that is being decoded
	limit        int64 // the offset that the current token may reach
	depth        int
}

// Read only makes a document an io.Reader. The XML decoder calls ReadByte.
func (d *document) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

func (d *document) ReadByte() (byte, error) {
	d.offset++
	if d.offset > d.limit {
		return 0, errors.New("it unpacks to too much: it looks like a decompression bomb")
	}
	return d.plain.ReadByte()
}

func (d *document) Token() (xml.Token, error) {
	d.limit = min(d.offset+maxToken, d.elementStart+maxElement, freeBytes+maxRatio*d.packed.count, maxBytes)
	token, err := d.raw.RawToken()
	switch token.(type) {
	case xml.StartElement:
		d.depth++
	case xml.EndElement:
		d.depth--
	}
	if d.depth > maxDepth {
		return nil, errors.New("its elements nest too deeply")
	} else if err == io.EOF && d.depth > 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return token, err
}

// text is an element's text, without the space around it.
type text string

func (t *text) UnmarshalText(data []byte) error {
	if len(data) > maxText {
		return errors.New("a value is too long")
	}
	*t = text(bytes.TrimSpace(data))
	return nil
}

// size is a number of bytes. It is 0 if the document does not state it.
type size int64

func (s *size) UnmarshalText(data []byte) error {
	n, err := strconv.ParseUint(cmp.Or(string(bytes.TrimSpace(data)), "0"), 10, 63)
	if err != nil {
		return fmt.Errorf("%q is not a size", data)
	}
	*s = size(n)
	return nil
}

type checksum struct {
	Type string `xml:"type,attr"`
	Hex  text   `xml:",chardata"`
}

func (c checksum) value() rpm.Checksum {
	if c.Type == "sha" {
		c.Type = "sha1"
	}
	return rpm.Checksum{Type: c.Type, Hex: strings.ToLower(string(c.Hex))}
}

type location struct {
	Href string `xml:"href,attr"`
	Base string `xml:"base,attr"`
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
