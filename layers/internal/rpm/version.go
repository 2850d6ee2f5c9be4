package rpm

import (
	"cmp"
	"strings"
)

// EVR is a package's epoch, version and release. An empty epoch is 0.
type EVR struct{ Epoch, Version, Release string }

// ParseEVR splits [epoch:]version[-release].
func ParseEVR(s string) EVR {
	var v EVR
	if epoch, rest := span(s, isDigit); strings.HasPrefix(rest, ":") {
		v.Epoch, s = strings.TrimLeft(epoch, "0"), rest[1:]
	}
	if i := strings.LastIndexByte(s, '-'); i >= 0 {
		s, v.Release = s[:i], s[i+1:]
	}
	v.Version = s
	return v
}

// String returns [epoch:]version[-release], without an epoch of 0.
func (v EVR) String() string {
	s := v.Version
	if v.Epoch != "" && v.Epoch != "0" {
		s = v.Epoch + ":" + s
	}
	if v.Release != "" {
		s += "-" + v.Release
	}
	return s
}

// Compare returns -1, 0 or 1 as v is older than, the same as or newer than w.
func (v EVR) Compare(w EVR) int {
	return cmp.Or(compareNumbers(v.Epoch, w.Epoch), compareVersions(v.Version, w.Version), compareVersions(v.Release, w.Release))
}

// compareVersions orders by runs of digits and of letters. A tilde sorts before
// everything, and a caret before everything but the end.
func compareVersions(a, b string) int {
	for {
		_, a = span(a, isSeparator)
		_, b = span(b, isSeparator)
		kind := segmentKind(a)
		order := cmp.Compare(kind, segmentKind(b))
		if order != 0 || kind == segmentEnd {
			return order
		}
		var x, y string
		switch kind {
		case segmentDigits:
			x, a = span(a, isDigit)
			y, b = span(b, isDigit)
			order = compareNumbers(x, y)
		case segmentLetters:
			x, a = span(a, isLetter)
			y, b = span(b, isLetter)
			order = strings.Compare(x, y)
		default:
			a, b = a[1:], b[1:]
		}
		if order != 0 {
			return order
		}
	}
}

// The kinds of segment, oldest first.
const (
	segmentTilde = iota
	segmentEnd
	segmentCaret
	segmentLetters
	segmentDigits
)

func segmentKind(s string) int {
	switch {
	case s == "":
		return segmentEnd
	case s[0] == '~':
		return segmentTilde
	case s[0] == '^':
		return segmentCaret
	case isDigit(s[0]):
		return segmentDigits
	}
	return segmentLetters
}

func compareNumbers(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// span splits s before its first byte that is not in the class.
func span(s string, class func(byte) bool) (run, rest string) {
	i := 0
	for i < len(s) && class(s[i]) {
		i++
	}
	return s[:i], s[i:]
}

func isDigit(c byte) bool     { return '0' <= c && c <= '9' }
func isLetter(c byte) bool    { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isSeparator(c byte) bool { return !isDigit(c) && !isLetter(c) && c != '~' && c != '^' }
