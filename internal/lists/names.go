package lists

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numbered is a name that is split at its last number. One without a number has only a prefix.
type numbered struct {
	name, prefix, suffix string
	number, digits       int
}

var lastNumber = regexp.MustCompile(`^(.*?)(\d{1,9})(\D*)$`)

func splitName(name string) numbered {
	parts := lastNumber.FindStringSubmatch(name)
	if parts == nil {
		return numbered{name: name, prefix: name}
	}
	number, _ := strconv.Atoi(parts[2]) // the pattern has matched a few digits
	return numbered{name, parts[1], parts[3], number, len(parts[2])}
}

// successor returns the name with the next number.
func (n numbered) successor() string {
	return fmt.Sprintf("%s%0*d%s", n.prefix, n.digits, n.number+1, n.suffix)
}

// Ranges sorts names, with their numbers in numerical order, and writes three or more in a row as one item: "w1 to w50".
func Ranges(names []string) (items []string) {
	sorted := Map(names, splitName)
	slices.SortFunc(sorted, func(a, b numbered) int {
		return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(a.suffix, b.suffix),
			cmp.Compare(a.digits, b.digits), cmp.Compare(a.number, b.number))
	})
	for len(sorted) > 0 {
		length := 1
		for length < len(sorted) && sorted[0].digits > 0 && sorted[length].name == sorted[length-1].successor() {
			length++
		}
		if length >= 3 {
			items = append(items, sorted[0].name+" to "+sorted[length-1].name)
		} else {
			items = append(items, Map(sorted[:length], func(n numbered) string { return n.name })...)
		}
		sorted = sorted[length:]
	}
	return items
}

// Names returns the Ranges of names as one text.
func Names(names []string) string { return strings.Join(Ranges(names), ", ") }
