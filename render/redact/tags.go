package redact

import (
	"fmt"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A tag is a hash of a hidden value, as in "(hidden~s0123456789abcdef)", by which a diff can tell whether the value
// changed. Its seed is random, so it means nothing outside this process, and it is never printed.
var (
	tagSeed = maphash.MakeSeed()
	tag     = regexp.MustCompile(`~[sv][0-9a-f]{16}\)`)
)

// The kinds of tag.
const (
	shapeTag    = 's'
	variableTag = 'v'
)

// Tagged returns a Redactor whose results differ if the hidden values do.
// They must pass through Untag or UntagEdit before they are shown.
func (r Redactor) Tagged() Redactor {
	r.tagged = true
	return r.withReplacers()
}

func (r Redactor) hide(secret string) string { return r.placeholder(Hidden, shapeTag, secret) }

// placeholder returns the text that replaces a secret: words, which are in parentheses, with the secret's tag if the
// Redactor is Tagged.
func (r Redactor) placeholder(words string, kind byte, secret string) string {
	if !r.tagged {
		return words
	}
	return fmt.Sprintf("%s~%c%016x)", strings.TrimSuffix(words, ")"), kind, maphash.String(tagSeed, secret))
}

// Untag returns text without its tags.
func Untag(text string) string { return tag.ReplaceAllString(text, ")") }

// UntagEdit takes the tags out of the lines that an edit removes and adds. A hidden value that replaces a different one
// becomes "(hidden, changed)". The result says whether that happened.
func (r Redactor) UntagEdit(removed, added []string) (changed bool) {
	r.hideFormerValues(removed, added)
	old, now := tagsOf(removed), tagsOf(added)
	inOld, inNow := sets.New(old...), sets.New(now...)
	anyGone := !inNow.HasAll(old...)
	number := 0
	mark := func(t string) string {
		differs := anyGone && !inOld.Has(t)
		if len(old) == len(now) { // two values may have changed places
			differs = old[number] != t
		}
		number++
		if !differs {
			return ")"
		}
		changed = true
		return ", changed)"
	}
	for i, line := range added {
		added[i] = tag.ReplaceAllStringFunc(line, mark)
	}
	for i, line := range removed {
		removed[i] = Untag(line)
	}
	return changed
}

func tagsOf(lines []string) []string { return tag.FindAllString(strings.Join(lines, "\n"), -1) }

var variablePlaceholder = regexp.MustCompile(`\(hidden(~v[0-9a-f]{16}\))`)

// hideFormerValues hides the removed lines if the added lines have a new value of a secret variable. The old value is not
// known to the Redactor, and would otherwise be shown. If a removed line has the same text around the value as an added
// one, that text stays.
func (r Redactor) hideFormerValues(removed, added []string) {
	if len(removed) == 0 || len(r.values) == 0 {
		return
	}
	known := sets.New(tagsOf(removed)...)
	var frames []frame
	for _, line := range added {
		fresh := slices.DeleteFunc(variablePlaceholder.FindAllStringSubmatchIndex(line, -1),
			func(at []int) bool { return known.Has(line[at[2]:at[3]]) })
		if len(fresh) > 0 {
			frames = append(frames, frame{line[:fresh[0][0]], line[fresh[len(fresh)-1][1]:]})
		}
	}
	if frames == nil {
		return
	}
	for i, line := range removed {
		var around frame
		if at := slices.IndexFunc(frames, func(f frame) bool { return f.surrounds(line) }); at >= 0 {
			around = frames[at]
		}
		removed[i] = around.before + r.hide(line[len(around.before):len(line)-len(around.after)]) + around.after
	}
}

// frame is what a line has before and after a value.
type frame struct{ before, after string }

func (f frame) surrounds(line string) bool {
	rest, starts := strings.CutPrefix(line, f.before)
	return starts && strings.HasSuffix(rest, f.after)
}
