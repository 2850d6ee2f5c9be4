package kargs

import (
	"fmt"
	"slices"
	"testing"
)

func TestParseKeepsQuotedSpaces(t *testing.T) {
	got := Parse(" quiet  dyndbg=\"file a.c +p\"\tid=a id=b\n")
	if want := (List{"quiet", `dyndbg="file a.c +p"`, "id=a", "id=b"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got.Value("id") != "b" || got.Value("i") != "" {
		t.Errorf("id is %q, and i is %q", got.Value("id"), got.Value("i"))
	}
}

// The stored hashes of disks and ISOs have a Change in this form, which a String method would alter.
func TestAChangePrintsAsTwoLists(t *testing.T) {
	if got := fmt.Sprintf("%q", Change{Add: List{"a", "b"}}); got != `{["a" "b"] []}` {
		t.Error(got)
	}
}
