// Package diag holds messages about a user's input, each tied to the place
// that caused it.
//
// A List returned as an error means "the input is at fault" (exit status 1).
// Any other error means that the machine or the network failed (exit status 3).
package diag

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/imgforge/imgforge/internal/lists"
)

// Pos is a place in a file, counted from 1. Parts that are unknown are zero.
type Pos struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column,omitempty"`
	// BuiltInFile is set if File names one of imgforge's own Butane fragments or scripts, which the user cannot edit.
	BuiltInFile bool `json:"-"`
}

// String returns file:line:column, without the parts that are unknown.
func (p Pos) String() string {
	s := p.File
	if p.Line > 0 {
		s += ":" + strconv.Itoa(p.Line)
		if p.Column > 0 {
			s += ":" + strconv.Itoa(p.Column)
		}
	}
	return s
}

// Severity says whether a finding stops the command.
type Severity string

// The severities. Only Error stops a command.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one problem. Rule is a stable name that scripts may match.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Pos
	Message string `json:"message"`
	Hint    string `json:"hint"`
	Node    string `json:"node"`
	// Cause is a sentinel error for code that must tell this kind of finding from others. Most findings have none.
	// Code never compares Rule or Message, which are for users.
	Cause error `json:"-"`
}

// Errorf returns a finding that stops the command.
func Errorf(at Pos, rule, format string, args ...any) Finding {
	return Finding{Rule: rule, Severity: Error, Pos: at, Message: describe(format, args)}
}

// Warnf returns a finding that lets the command go on.
func Warnf(at Pos, rule, format string, args ...any) Finding {
	return Finding{Rule: rule, Severity: Warning, Pos: at, Message: describe(format, args)}
}

var pastedKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY.*`)

// describe formats a message. It hides any private key in it, which a user may have pasted in the wrong place.
func describe(format string, args []any) string {
	return pastedKey.ReplaceAllString(fmt.Sprintf(format, args...), "(a private key, not shown)")
}

// WithHint returns f with advice on the fix.
func (f Finding) WithHint(format string, args ...any) Finding {
	f.Hint = fmt.Sprintf(format, args...)
	return f
}

// Because returns f with a sentinel error as its Cause.
func (f Finding) Because(cause error) Finding {
	f.Cause = cause
	return f
}

// Err returns f alone as an error.
func (f Finding) Err() error { return List{f} }

// String returns the finding as it is printed: one line, and one for the hint.
func (f Finding) String() string {
	s := fmt.Sprintf("%s: %s [%s]", f.Severity, f.Message, f.Rule)
	if f.File != "" {
		s = f.Pos.String() + ": " + s
	}
	s = Printable(s)
	if f.Hint != "" {
		s += "\n  hint: " + Printable(f.Hint)
	}
	return s
}

// Printable escapes control characters, so that quoted input cannot forge a
// line or drive the terminal.
func Printable(s string) string {
	if !strings.ContainsFunc(s, unicode.IsControl) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// List collects findings, so that a user sees every problem at once.
type List []Finding

// Add appends findings.
func (l *List) Add(findings ...Finding) { *l = append(*l, findings...) }

// HasErrors reports whether any finding stops the command.
func (l List) HasErrors() bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Severity == Error })
}

// Err returns the list as an error if it has errors, and otherwise nil.
func (l List) Err() error {
	if l.HasErrors() {
		return l
	}
	return nil
}

// Is makes errors.Is report whether any of the findings has target as its Cause.
func (l List) Is(target error) bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Cause == target })
}

// Without removes the findings that have a cause. Like slices.DeleteFunc, it changes l.
func (l List) Without(cause error) List {
	return slices.DeleteFunc(l, func(f Finding) bool { return f.Cause == cause })
}

// Sorted returns the findings in file order. It drops a finding that differs from an earlier one only by its node.
func (l List) Sorted() List {
	seen := map[Finding]bool{}
	out := List{}
	for _, f := range l {
		key := f
		key.Node = ""
		if !seen[key] {
			seen[key] = true
			out = append(out, f)
		}
	}
	slices.SortStableFunc(out, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return out
}

func (l List) Error() string {
	return strings.Join(lists.Map(l.Sorted(), Finding.String), "\n")
}

// Collect adds err's findings if it is a List, which describes faults in the user's input. It returns any other error.
func (l *List) Collect(err error) error {
	if findings, ok := errors.AsType[List](err); ok {
		l.Add(findings...)
		return nil
	}
	return err
}
