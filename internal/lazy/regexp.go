// Package lazy compiles regular expressions at their first use. Compiling every
// package's at start-up would cost a short command more than its own work.
package lazy

import (
	"regexp"
	"sync"
	"testing"
)

// Regexp has those methods of regexp.Regexp that imgforge uses.
type Regexp struct {
	// Compiled returns the expression, and panics if it is malformed.
	Compiled func() *regexp.Regexp
}

// MustCompile compiles at once under test, so that no malformed pattern ships.
func MustCompile(pattern string) *Regexp {
	r := &Regexp{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
	if testing.Testing() {
		r.Compiled()
	}
	return r
}

func (r *Regexp) Match(b []byte) bool { return r.Compiled().Match(b) }

func (r *Regexp) MatchString(s string) bool { return r.Compiled().MatchString(s) }

func (r *Regexp) FindString(s string) string { return r.Compiled().FindString(s) }

func (r *Regexp) Find(b []byte) []byte { return r.Compiled().Find(b) }

func (r *Regexp) FindStringIndex(s string) []int { return r.Compiled().FindStringIndex(s) }

func (r *Regexp) FindStringSubmatch(s string) []string { return r.Compiled().FindStringSubmatch(s) }

func (r *Regexp) FindAllString(s string, n int) []string { return r.Compiled().FindAllString(s, n) }

func (r *Regexp) FindAllStringSubmatch(s string, n int) [][]string {
	return r.Compiled().FindAllStringSubmatch(s, n)
}

func (r *Regexp) FindAllSubmatch(b []byte, n int) [][][]byte {
	return r.Compiled().FindAllSubmatch(b, n)
}

func (r *Regexp) FindAllStringSubmatchIndex(s string, n int) [][]int {
	return r.Compiled().FindAllStringSubmatchIndex(s, n)
}

func (r *Regexp) ReplaceAllString(s, with string) string {
	return r.Compiled().ReplaceAllString(s, with)
}

func (r *Regexp) ReplaceAll(b, with []byte) []byte { return r.Compiled().ReplaceAll(b, with) }

func (r *Regexp) ReplaceAllStringFunc(s string, with func(string) string) string {
	return r.Compiled().ReplaceAllStringFunc(s, with)
}
func (r *Regexp) ReplaceAllLiteral(b, with []byte) []byte {
	return r.Compiled().ReplaceAllLiteral(b, with)
}

func (r *Regexp) Split(s string, n int) []string { return r.Compiled().Split(s, n) }
