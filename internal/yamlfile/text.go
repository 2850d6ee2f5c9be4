package yamlfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/imgforge/imgforge/internal/diag"
)

// PlainText returns a text file as UTF-8 with LF line ends and no byte order
// mark, however an editor saved it. Line numbers do not change.
func PlainText(file string, data []byte) ([]byte, diag.List) {
	var err error
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		data, err = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder().Bytes(data)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), len(data) > 1 && data[0] != 0 && data[1] == 0:
		data, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	case bytes.HasPrefix(data, []byte("\xfe\xff")), len(data) > 1 && data[0] == 0 && data[1] != 0:
		data, err = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	}
	if err != nil {
		return nil, diag.List{diag.Errorf(diag.Pos{File: file}, "encoding", "cannot decode the text: %v", err).WithHint("save the file as UTF-8")}
	}
	data = bytes.TrimLeft(data, "\ufeff")
	data = bytes.TrimSuffix(data, []byte("\x1a")) // the end-of-file mark of DOS tools
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if !utf8.Valid(data) {
		return nil, diag.List{diag.Errorf(firstInvalid(file, data), "encoding", "this is not UTF-8 or UTF-16 text").WithHint("save the file as UTF-8")}
	}
	return data, nil
}

func firstInvalid(file string, data []byte) diag.Pos {
	at := diag.Pos{File: file, Line: 1, Column: 1}
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		switch {
		case r == utf8.RuneError && size == 1:
			return at
		case r == '\n':
			at.Line, at.Column = at.Line+1, 1
		default:
			at.Column++
		}
		data = data[size:]
	}
	return at
}

// The first alternative keeps an escaped backslash from being taken for the start of a pair.
var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// JSONAsYAML returns JSON that a YAML parser reads too, and any other text as it is.
// JSON may spell a character such as an emoji as two \u escapes, which YAML forbids.
func JSONAsYAML(text []byte) []byte {
	if !bytes.Contains(text, []byte(`\u`)) || !json.Valid(text) {
		return text
	}
	return []byte(surrogatePair.ReplaceAllStringFunc(string(text), func(escapes string) string {
		var character string
		if escapes == `\\` || json.Unmarshal([]byte(`"`+escapes+`"`), &character) != nil {
			return escapes
		}
		return character
	}))
}
