package yamlfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/imgforge/imgforge/internal/diag"
)

// PlainText returns a text file as UTF-8 with LF line ends and no byte order mark.
// The file is UTF-8, or UTF-16 with a byte order mark. Line numbers do not change.
func PlainText(file string, data []byte) ([]byte, diag.List) {
	const hint = "save the file as UTF-8"
	// Text that starts in ASCII has no byte order mark, and decoding would only copy it.
	if len(data) > 0 && data[0] >= utf8.RuneSelf {
		decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		if err != nil {
			return nil, diag.List{diag.Errorf(diag.Pos{File: file}, "encoding", "cannot decode the text: %v", err).WithHint(hint)}
		}
		data = decoded
	}
	if bytes.IndexByte(data, 0) >= 0 {
		const message = "this has NUL bytes: it is UTF-32, UTF-16 without a byte order mark, or not text"
		return nil, diag.List{diag.Errorf(diag.Pos{File: file}, "encoding", message).WithHint(hint)}
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if !utf8.Valid(data) {
		at := firstInvalid(file, data)
		return nil, diag.List{diag.Errorf(at, "encoding", "this is not UTF-8 or UTF-16 text").WithHint(hint)}
	}
	return data, nil
}

// firstInvalid returns the position of the first byte that is not UTF-8.
func firstInvalid(file string, data []byte) diag.Pos {
	_, valid, _ := transform.Bytes(encoding.UTF8Validator, data)
	lastLine := data[bytes.LastIndexByte(data[:valid], '\n')+1 : valid]
	return diag.Pos{File: file, Line: 1 + bytes.Count(data[:valid], []byte("\n")), Column: 1 + utf8.RuneCount(lastLine)}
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
