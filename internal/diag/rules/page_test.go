package rules_test

import (
	"flag"
	"os"
	"testing"

	"github.com/imgforge/imgforge/internal/diag/rules"
)

var update = flag.Bool("update", false, "write docs/rules.md")

func TestPageIsCurrent(t *testing.T) {
	const page = "../../../docs/rules.md"
	if *update {
		if err := os.WriteFile(page, []byte(rules.Page()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if text, err := os.ReadFile(page); err != nil || string(text) != rules.Page() {
		t.Errorf("docs/rules.md is out of date: run `go test ./internal/diag/rules -update` (%v)", err)
	}
}

func TestNamesAreUnique(t *testing.T) {
	all := rules.All()
	for i, rule := range all[1:] {
		if rule.Name == all[i].Name {
			t.Errorf("%s is described twice", rule.Name)
		}
	}
}
