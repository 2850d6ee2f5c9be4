package keyscan

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"net/url"
)

const (
	// maxNesting is enough for a key in a kubeconfig in a compressed data URL in a compressed archive.
	maxNesting = 8
	// maxInflated bounds what is decompressed of one file.
	maxInflated = 64 << 20
	// shortestBase64 is shorter than any key, and than a full line of wrapped base64.
	shortestBase64 = 40
)

// decoder passes a file to visit, and then everything that is encoded inside it.
type decoder struct {
	visit    func(data []byte)
	inflated int64
}

func (d *decoder) walk(data []byte, depth int) {
	d.visit(data)
	if depth == maxNesting {
		return
	}
	inner := func(decoded []byte) { d.walk(decoded, depth+1) }
	switch {
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		d.gunzip(data, inner)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		d.unzip(data, inner)
	default:
		dataURLs(data, inner)
		base64Runs(data, inner)
	}
}

func (d *decoder) gunzip(data []byte, use func([]byte)) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		use(d.inflate(reader))
	}
}

func (d *decoder) unzip(data []byte, use func([]byte)) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return
	}
	for _, member := range archive.File {
		reader, err := member.Open()
		if err == nil {
			use(d.inflate(reader))
			reader.Close()
		}
	}
}

// inflate returns as much as can be read, because the first part of a damaged archive may still hold a secret.
func (d *decoder) inflate(reader io.Reader) []byte {
	data, _ := io.ReadAll(io.LimitReader(reader, maxInflated-d.inflated))
	d.inflated += int64(len(data))
	return data
}

// dataURLs finds the percent-encoded contents of the files in an Ignition config.
func dataURLs(data []byte, use func([]byte)) {
	for {
		_, rest, found := bytes.Cut(data, []byte("data:,"))
		if !found {
			return
		}
		end := bytes.IndexAny(rest, "\" \r\n")
		if end < 0 {
			end = len(rest)
		}
		text, err := url.PathUnescape(string(rest[:end]))
		if err == nil {
			use([]byte(text))
		}
		data = rest[end:]
	}
}

var isBase64 = func() (table [256]bool) {
	for _, c := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/") {
		table[c] = true
	}
	return table
}()

// base64Runs decodes every long stretch of base64, such as the body of a PEM block.
// A stretch may be wrapped and indented, also inside a JSON string.
func base64Runs(data []byte, use func([]byte)) {
	var run []byte
	for i := 0; i < len(data); {
		start := i
		for i < len(data) && isBase64[data[i]] {
			i++
		}
		line := data[start:i]
		if len(line) >= shortestBase64 || len(run) > 0 {
			run = append(run, line...)
		}
		gap := gapLength(data[i:])
		goesOn := len(line) >= shortestBase64 && gap > 0 && i+gap < len(data)
		i += max(gap, 1)
		if len(run) > 0 && !goesOn {
			// An error only says that the last letters were not a whole group of four.
			decoded, _ := base64.RawStdEncoding.AppendDecode(nil, run)
			use(decoded)
			run = run[:0]
		}
	}
}

// gapLength counts the bytes of white space that data starts with, including \n and \r written as escapes.
func gapLength(data []byte) (n int) {
	for n < len(data) {
		switch c := data[n]; {
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
			n++
		case c == '\\' && n+1 < len(data) && (data[n+1] == 'n' || data[n+1] == 'r'):
			n += 2
		default:
			return n
		}
	}
	return n
}
