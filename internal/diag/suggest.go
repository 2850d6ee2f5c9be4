package diag

import (
	"fmt"
	"slices"
	"strings"
)

// Suggest returns a hint for a name that is not among known: the nearest one
// if it looks like a slip, and otherwise the choices.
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

// Nearest returns the first of the known names that are closest to name, if that looks like a slip.
func Nearest(name string, known []string) (string, bool) {
	const longest = 128 // the distance is quadratic
	if len(name) > longest {
		return "", false
	}
	fold := strings.NewReplacer("_", "", "-", "")
	want := fold.Replace(strings.ToLower(name))
	best, bestDistance := "", min(1+len(want)/4, 3)+1
	for _, k := range known {
		if d := distance(want, fold.Replace(strings.ToLower(k))); d < bestDistance && d < len(want) {
			best, bestDistance = k, d
		}
	}
	return best, best != ""
}

// distance counts insertions, deletions, changes and swaps of neighbours.
func distance(a, b string) int {
	older, prev, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range prev {
		prev[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := prev[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(prev[j]+1, row[j-1]+1, change)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, prev, row = prev, row, older
	}
	return prev[len(b)]
}
