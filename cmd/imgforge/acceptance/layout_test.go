package acceptance

import (
	"go/parser"
	"go/token"
	"strconv"
	"strings"
	"testing"
)

const (
	module     = "github.com/imgforge/imgforge/"
	repository = "../../.."
)

// stages gives each top-level folder its height. A folder imports only itself and lower ones.
var stages = map[string]int{
	"scripts": 6, "testdata": 6,
	"cmd":  5,
	"boot": 4, "cluster": 4,
	"render":   3,
	"profiles": 2,
	"layers":   1, "qemu": 1,
	"internal": 0,
}

// Tests are exempt, as a test of a low stage often renders a whole project.
func TestEachStageImportsOnlyThoseBelowIt(t *testing.T) {
	for name, text := range sourceFiles(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		from, _, _ := strings.Cut(name, "/")
		height, known := stages[from]
		if !known {
			t.Errorf("%s is in no stage; see docs/architecture.md", name)
		}
		for _, spec := range must(parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)).Imports {
			imported, ours := strings.CutPrefix(must(strconv.Unquote(spec.Path.Value)), module)
			to, _, _ := strings.Cut(imported, "/")
			if ours && to != from && stages[to] >= height {
				t.Errorf("%s imports %s, which is not below %s/", name, imported, from)
			}
		}
	}
}
