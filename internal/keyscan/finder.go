package keyscan

import (
	"bytes"
	"regexp"
)

// keyPatterns match a key with its body, not the mere mention of one. Each has
// a literal that is quick to look for first.
var keyPatterns = []struct {
	literal string
	pattern *regexp.Regexp
}{
	// PEM, OpenSSH and OpenPGP, with any headers, also indented or inside a JSON string.
	{"PRIVATE KEY",
		regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn]|[A-Za-z-]+: [^\n]*\n)+[A-Za-z0-9+/]{40}`)},
	{"AGE-SECRET-KEY-", regexp.MustCompile(`AGE-SECRET-KEY-(PQ-)?1[0-9A-Z]{58}`)},
	{"Private-Lines: ", regexp.MustCompile(`Private-Lines: \d+\s+[A-Za-z0-9+/]{40}`)}, // PuTTY
	// PEM in base64, as in a kubeconfig or a Secret: -----BEGIN, then the kinds of key.
	{"LS0tLS1CRUdJTiB",
		regexp.MustCompile(`LS0tLS1CRUdJTiB(QUklWQVRFIEtFWS0t|SU0EgUFJJVkFURSBLRVkt|` +
			`FQyBQUklWQVRFIEtFWS0t|PUEVOU1NIIFBSSVZBVEUgS0VZ)[A-Za-z0-9+/]{60}`)},
}

// keyWindow is how much of a file is kept: more than a match is long, and than
// any key in DER.
const keyWindow = 8 << 10

// HoldsPrivateKey reports whether a file with these contents holds a private key, whoever owns it.
func HoldsPrivateKey(data []byte) bool { return new(Finder).Feed(data, true) }

// Finder looks for a private key in a file that passes in pieces.
type Finder struct {
	window  []byte
	shifted bool // the window no longer starts where the file does
}

// Feed takes the next piece, and reports whether a key has been seen.
func (k *Finder) Feed(piece []byte, last bool) bool {
	// Programs embed keys for their self-tests, which are no secret.
	if !k.shifted && bytes.HasPrefix(k.window, elfMagic) {
		return false
	}
	k.window = append(k.window, piece...)
	if !k.shifted && bytes.HasPrefix(k.window, elfMagic) || !last && len(k.window) < 2*keyWindow {
		return false
	}
	for _, p := range keyPatterns {
		if bytes.Contains(k.window, []byte(p.literal)) && p.pattern.Match(k.window) {
			return true
		}
	}
	if last {
		return !k.shifted && bytes.HasPrefix(k.window, []byte{asn1Sequence}) && parseDERKey(k.window) != nil
	}
	k.window, k.shifted = append(k.window[:0], k.window[len(k.window)-keyWindow:]...), true
	return false
}

var elfMagic = []byte("\x7fELF")
