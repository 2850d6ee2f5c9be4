package lists

import (
	"strings"
	"testing"
)

func TestRanges(t *testing.T) {
	for names, want := range map[string]string{
		"":                         "",
		"w2 w1":                    "w1, w2",
		"w10 w9 w11 w8 m1":         "m1, w8 to w11",
		"w1 w2 w3 w5 w6 w7":        "w1 to w3, w5 to w7",
		"w08 w09 w10":              "w08 to w10",
		"w1 w02 w3":                "w1, w3, w02",
		"w w1 w2":                  "w, w1, w2",
		"r1-w1 r1-w2 r1-w3 r2-w4":  "r1-w1 to r1-w3, r2-w4",
		"a1.lab a2.lab a3.lab a4.": "a4., a1.lab to a3.lab",
	} {
		if got := strings.Join(Ranges(strings.Fields(names)), ", "); got != want {
			t.Errorf("%s gives %q, want %q", names, got, want)
		}
	}
}
