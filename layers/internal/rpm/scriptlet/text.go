package scriptlet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/layers/internal/rpm"
)

// These bound what a build holds in memory to edit a file.
const (
	maxEdited       = 1 << 20
	maxSubstitution = 256
)

// Edit is one substitution of `sed -i`.
type Edit struct {
	Path        string // as the package names it
	Pattern     string // for regexp.MustCompilePOSIX
	Replacement string // plain text
	Global      bool   // it replaces every match in a line, not only the first
}

// Apply returns the edited text.
func (e Edit) Apply(text string) (string, error) {
	pattern := regexp.MustCompilePOSIX(e.Pattern)
	lines := slices.Collect(strings.Lines(text))
	size := 0
	for i, line := range lines {
		content := strings.TrimSuffix(line, "\n")
		if e.Global {
			lines[i] = pattern.ReplaceAllLiteralString(content, e.Replacement) + line[len(content):]
		} else if at := pattern.FindStringIndex(content); at != nil {
			lines[i] = line[:at[0]] + e.Replacement + line[at[1]:]
		}
		size += len(lines[i])
		if size > 2*maxEdited {
			return "", fmt.Errorf("its scriptlet makes %s larger than %d bytes", e.Path, 2*maxEdited)
		}
	}
	return strings.Join(lines, ""), nil
}

// sed follows `sed -i s/PATTERN/TEXT/ FILE`, where FILE is one of the package's own files in /etc.
func (sys *system) sed(args []string) error {
	if len(args) == 4 && args[1] == "-e" {
		args = []string{args[0], args[2], args[3]}
	}
	if len(args) != 3 || args[0] != "-i" || len(args[1]) < 4 || len(args[1]) > maxSubstitution || args[1][0] != 's' {
		return errUnknown
	}
	// An escaped delimiter makes too many parts, and so is refused.
	parts := strings.Split(args[1][2:], args[1][1:2])
	if len(parts) != 3 || parts[0] == "" || strings.ContainsAny(parts[1], "\\&\n") || parts[2] != "" && parts[2] != "g" {
		return errUnknown
	}
	pattern, err := translatePattern(parts[0])
	if err != nil {
		return err
	}
	f, name, err := sys.find(args[2], false)
	if err != nil || f == nil || f.from != sys.own || !f.Mode.IsRegular() || f.Size > maxEdited || !distro.Under(name, "/etc") {
		return errUnknown
	}
	if f.HardLink != "" || slices.ContainsFunc(sys.own.Files, func(other rpm.File) bool { return other.HardLink == f.Path }) {
		return errUnknown
	}
	sys.effects.Edits = append(sys.effects.Edits, Edit{f.Path, pattern, parts[1], parts[2] == "g"})
	return nil
}

// translatePattern turns a basic regular expression into Go's syntax. It knows
// text, anchors, dots, stars and plain bracket lists.
func translatePattern(basic string) (string, error) {
	var out strings.Builder
	for i := 0; i < len(basic); i++ {
		switch c := basic[i]; {
		case c == '\n' || c >= 0x80:
			return "", errUnknown
		case c == '\\':
			i++
			if i == len(basic) || !strings.ContainsRune(`.*[]^$\/`, rune(basic[i])) {
				return "", errUnknown
			}
			out.WriteString(regexp.QuoteMeta(basic[i : i+1]))
		case c == '[':
			list, _, closed := strings.Cut(basic[i+1:], "]")
			if !closed || strings.Trim(list, "^") == "" || strings.ContainsAny(list, `[\`) {
				return "", errUnknown
			}
			out.WriteString("[" + list + "]")
			i += len(list) + 1
		case c == '.', c == '^' && i == 0, c == '$' && i == len(basic)-1, c == '*' && i > 0 && basic[:i] != "^":
			out.WriteByte(c)
		default:
			out.WriteString(regexp.QuoteMeta(basic[i : i+1]))
		}
	}
	if _, err := regexp.CompilePOSIX(out.String()); err != nil {
		return "", errUnknown
	}
	return out.String(), nil
}

// grep searches its input, or a file that a script may write.
func (sys *system) grep(args []string, input string) (result, error) {
	options := ""
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		options, args = options+strings.Replace(args[0][1:], "-quiet", "q", 1), args[1:]
	}
	if len(args) == 0 || strings.Trim(options, "qsivxF") != "" || strings.Contains(args[0], "\n") {
		return result{}, errUnknown
	}
	text, err := sys.read(args[1:], input)
	if err != nil {
		return result{}, err
	}
	has := func(option string) bool { return strings.Contains(options, option) }
	pattern := regexp.QuoteMeta(args[0])
	if !has("F") {
		if pattern, err = translatePattern(args[0]); err != nil {
			return result{}, err
		}
	}
	if has("x") {
		pattern = "^(?:" + pattern + ")$"
	}
	if has("i") {
		pattern = "(?i)" + pattern
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return result{}, errUnknown
	}
	found := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if compiled.MatchString(line) != has("v") {
			found += line + "\n"
		}
	}
	if has("q") {
		return printed(statusOf(found != ""), ""), nil
	}
	return printed(statusOf(found != ""), found), nil
}

// echo returns the output of echo. The output is unknown if there are options, or words that
// the shell could expand to file names.
func echo(args []string) result {
	if len(args) > 0 && strings.HasPrefix(args[0], "-") || slices.ContainsFunc(args, isPattern) {
		return result{}
	}
	return printed(0, strings.Join(args, " ")+"\n")
}
