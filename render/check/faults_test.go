package check_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check"
	"github.com/imgforge/imgforge/render/check/checktest"
)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Each folder has a config that fails at boot, its mended twin, and what the finding must name.
func TestFaults(t *testing.T) {
	folders, _ := filepath.Glob("testdata/faults/*")
	if len(folders) == 0 {
		t.Fatal("found no fault")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			about := map[string]string{}
			for line := range strings.Lines(read(t, folder+"/about.txt")) {
				key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
				about[key] = value
			}
			bad := read(t, folder+"/bad.bu")
			findings := checktest.Role(t, check.Rules, "master", bad)
			if !slices.ContainsFunc(findings, func(f diag.Finding) bool {
				return string(f.Severity) == about["severity"] && strings.Contains(f.Message, about["must-name"]) &&
					f.File == checktest.Fragment && f.Line > 0 && f.Line <= strings.Count(bad, "\n")
			}) {
				t.Errorf("no %s names %s at a line of the file:\n%s", about["severity"], about["must-name"], findings)
			}
			if findings := checktest.Role(t, check.Rules, "master", read(t, folder+"/good.bu")); findings.HasErrors() {
				t.Errorf("the mended config gets:\n%s", findings)
			}
		})
	}
}
