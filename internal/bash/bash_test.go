package bash

import (
	"slices"
	"testing"

	"mvdan.cc/sh/v3/shell"
)

func TestWordsStayAsTheyAre(t *testing.T) {
	words := []string{"plain", "", "it's", `"$HOME" \ ;`, "two\nlines", "a=b", "~", "{a,b}", "é"}
	always := ""
	for _, word := range words {
		always += AlwaysQuote(word) + " "
	}
	for _, line := range []string{Join(words...), always} {
		if got, err := shell.Fields(line, func(string) string { return "expanded" }); err != nil || !slices.Equal(got, words) {
			t.Errorf("%s is read as %q, %v", line, got, err)
		}
	}
	if got := Quote("a\x00b"); got != "ab" {
		t.Errorf("a NUL gives %q", got)
	}
}
