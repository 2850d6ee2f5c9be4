// Package kargs parses, merges and validates kernel arguments, and edits a kernel's command line.
package kargs

import (
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// List is kernel arguments in order, each NAME or NAME=VALUE. An argument that is repeated may mean something each
// time, as in `hugepagesz=1G hugepages=8 hugepagesz=2M hugepages=8`, so a List is not a set.
type List []string

// word is one argument of a command line. Between double quotes, a space does not end it.
var word = regexp.MustCompile(`(?:[^\s"]|"[^"]*")+`)

// Parse splits a command line, such as /proc/cmdline, into its arguments. They keep their quotes.
func Parse(line string) List { return word.FindAllString(line, -1) }

// Line joins the arguments into a command line.
func (l List) Line() string { return strings.Join(l, " ") }

// Value returns the value of the last argument with this name, which is the one that counts, or "" if there is none.
func (l List) Value(name string) string {
	for _, argument := range slices.Backward(l) {
		if value, found := strings.CutPrefix(argument, name+"="); found {
			return value
		}
	}
	return ""
}

// With returns the list followed by the later arguments that it lacks. An argument that later has three times and
// the list has once is added twice.
func (l List) With(later List) List {
	return Merge(l, later, func(argument string) string { return argument })
}

// Merge is [List.With] for arguments that carry more than their text, such as a position in a file.
func Merge[T any](earlier, later []T, text func(T) string) []T {
	have := map[string]int{}
	for _, argument := range earlier {
		have[text(argument)]++
	}
	merged := slices.Clip(earlier)
	for _, argument := range later {
		have[text(argument)]--
		if have[text(argument)] < 0 {
			merged = append(merged, argument)
		}
	}
	return merged
}

var plainWord = regexp.MustCompile(`^[\w.,:=/+@%^!~*?\[\]-]+$`)

// IsPlain reports whether text means itself in the scripts of GRUB, ISOLINUX and iPXE, which share no way of quoting.
func IsPlain(text string) bool { return plainWord.MatchString(text) }

// CheckForScript refuses an argument that a boot loader would change when it reads its script.
func (l List) CheckForScript() error {
	for _, argument := range l {
		if !IsPlain(argument) {
			return diag.Errorf(diag.Pos{}, "bad-kernel-argument", "a boot loader would misread the kernel argument %q", argument).
				WithHint("write it without spaces, quotes, backslashes or any of $ ; & | < > # { } ( )").Err()
		}
	}
	return nil
}

// grubVariable is a $ that is not escaped.
var grubVariable = regexp.MustCompile(`(^|[^\\])\$`)

// CheckForDisk refuses an argument that GRUB would change in a disk's boot entry. GRUB takes that line as it is,
// except that it expands variables.
func (l List) CheckForDisk() error {
	if i := slices.IndexFunc(l, grubVariable.MatchString); i >= 0 {
		return diag.Errorf(diag.Pos{}, "bad-kernel-argument", "GRUB would read a variable in the kernel argument %q", l[i]).
			WithHint(`write \$ for $`).Err()
	}
	return nil
}

// Change is an edit of a command line. Its JSON is that of Ignition's kernelArguments.
type Change struct {
	Add    List `json:"shouldExist,omitempty"`
	Remove List `json:"shouldNotExist,omitempty"`
}

// Apply returns the changed command line. It does not add an argument that the line already has, and leaves the
// rest of the line, which may be a boot loader's own text, as it is.
func (c Change) Apply(line string) string {
	line = " " + strings.TrimSpace(line) + " "
	for _, unwanted := range c.Remove {
		for strings.Contains(line, " "+unwanted+" ") {
			line = strings.Replace(line, " "+unwanted+" ", " ", 1)
		}
	}
	times := map[string]int{}
	for _, wanted := range c.Add {
		// Spaces are doubled, so that two matches that are neighbours do not have to share one.
		times[wanted]++
		if strings.Count(strings.ReplaceAll(line, " ", "  "), " "+strings.ReplaceAll(wanted, " ", "  ")+" ") < times[wanted] {
			line += wanted + " "
		}
	}
	return strings.TrimSpace(line)
}
