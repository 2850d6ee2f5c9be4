// Package bash quotes text for commands and scripts.
package bash

import (
	"strings"

	"github.com/imgforge/imgforge/internal/lists"
	"mvdan.cc/sh/v3/syntax"
)

// Quote returns text as one word. It leaves out NUL, the only byte that bash cannot hold.
func Quote(text string) string {
	word, err := syntax.Quote(strings.ReplaceAll(text, "\x00", ""), syntax.LangBash)
	if err != nil {
		panic(err) // bash can quote all else
	}
	return word
}

// AlwaysQuote is Quote that also puts a plain word in quotes.
func AlwaysQuote(text string) string {
	if word := Quote(text); word != text {
		return word
	}
	return "'" + text + "'"
}

// Join returns a command line in which every word stays as it is.
func Join(words ...string) string {
	return strings.Join(lists.Map(words, Quote), " ")
}
