package boottest

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/imgforge/imgforge/internal/diag"
)

const hidden = "(hidden)"

// A stage of Ignition that fails prints the whole config, with every key in it, as indented JSON.
var configDump = regexp.MustCompile(`ignition(\[\d+\])?: +(["{}\[\]]|Full config:)`)

// secrets are the shapes that a node's secrets have in logs. The first group is kept.
var secrets = []*regexp.Regexp{
	regexp.MustCompile(`(?s)(-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----).*?(?:-----END [A-Z0-9 ]*-----|$)`),
	regexp.MustCompile(`(\bdata:[-\w/;=]*,)[^\s"']+`),
	regexp.MustCompile(`(://[^\s/:@]+:)[^\s/@]+(@)`),
	regexp.MustCompile(`(\b[a-z0-9]{6}\.)[a-z0-9]{16}\b`), // a bootstrap token
	regexp.MustCompile(`(?i)((?:key-data|token-secret|passwordHash|authorization)\\?"?: *\\?"?)[^"\n]+`),
	regexp.MustCompile(`()[\w+/%=.~-]{240,}`), // the rest of an encoded file that was cut into lines
}

// A line of a key's body has mixed case, which a digest of the same length has not.
var keyLine = regexp.MustCompile(`(?m)(^|: )([A-Za-z0-9+/]{64,76})\r?$`)

// redact hides whatever looks like a secret.
func redact(text string) string {
	for _, pattern := range secrets {
		text = pattern.ReplaceAllString(text, "${1}"+hidden+"${2}")
	}
	return keyLine.ReplaceAllStringFunc(text, func(match string) string {
		if parts := keyLine.FindStringSubmatch(match); parts[2] != strings.ToLower(parts[2]) {
			return parts[1] + hidden
		}
		return match
	})
}

// escapes matches what drives a terminal.
var escapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[\]P][^\x07\x1b]*(\x07|\x1b\\)|[0-~])|[\r\x07\x08]`)

// reportLine returns a guest's text as one line for a report. A long one keeps its
// end too, where a chain of errors has its cause.
func reportLine(text string) string {
	const head, tail = 250, 350
	text = strings.ReplaceAll(redact(escapes.ReplaceAllString(text, "")), "\t", " ")
	if len(text) > head+tail {
		text = text[:head] + " … " + text[len(text)-tail:]
	}
	return diag.Printable(strings.ToValidUTF8(text, ""))
}

// maxLines bounds the lines that explain a failure.
const maxLines = 20

// lastLines returns the end of a command's output.
func lastLines(text string) []string {
	lines := slices.DeleteFunc(strings.Split(redact(text), "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	return last(lines, maxLines)
}

func last[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }

// lineLog writes whole lines, without secrets or terminal escapes, and remembers the last few.
type lineLog struct {
	out io.Writer

	mu      sync.Mutex
	partial []byte
	recent  []string
}

// Write never fails: a full disk must not stall a guest.
func (l *lineLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range bytes.Lines(p) {
		l.partial = append(l.partial, line...)
		if line[len(line)-1] == '\n' || len(l.partial) > 1<<20 {
			l.endLine()
		}
	}
	return len(p), nil
}

func (l *lineLog) endLine() {
	line := strings.TrimRight(escapes.ReplaceAllString(string(l.partial), ""), " \n")
	l.partial = l.partial[:0]
	if line != "" && !configDump.MatchString(line) {
		line = redact(line)
		l.recent = append(last(l.recent, maxLines-1), line)
		_, _ = io.WriteString(l.out, line+"\n")
	}
}

// tail ends the last line, which may be a prompt, and returns the recent ones.
func (l *lineLog) tail() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLine()
	return slices.Clone(l.recent)
}
