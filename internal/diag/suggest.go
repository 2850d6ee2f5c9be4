package diag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

// Suggest returns a hint for a name that is not among known: the nearest one
// if it looks like a typo, and otherwise the choices.
func Suggest(name string, known []string) string {
	known = slices.Sorted(slices.Values(known))
	if near, ok := Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	const most = 24
	switch {
	case len(known) == 0:
		return "none is defined"
	case len(known) > most:
		known = append(known[:most], "…")
	}
	return "choose from: " + strings.Join(known, ", ")
}

// Nearest returns the first of the known names that are closest to name, if that looks like a typo.
func Nearest(name string, known []string) (string, bool) {
	const longest = 128 // computing a distance takes quadratic time
	if len(name) > longest {
		return "", false
	}
	fold := strings.NewReplacer("_", "", "-", "")
	want := fold.Replace(strings.ToLower(name))
	best, bestDistance := "", min(1+len(want)/4, 3)+1
	for _, k := range known {
		// This distance counts a swap of two neighbouring letters as one edit.
		d := edlib.OSADamerauLevenshteinDistance(want, fold.Replace(strings.ToLower(k)))
		if d < bestDistance && d < len(want) {
			best, bestDistance = k, d
		}
	}
	return best, best != ""
}
