package acceptance

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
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
	source, imports := os.DirFS(repository), 0
	err := fs.WalkDir(source, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		from, _, _ := strings.Cut(name, "/")
		height, known := stages[from]
		if !known {
			t.Errorf("%s is in no stage; see docs/architecture.md", name)
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(repository, name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(must(strconv.Unquote(spec.Path.Value)), module)
			if !ours {
				continue
			}
			imports++
			to, _, _ := strings.Cut(imported, "/")
			if to != from && stages[to] >= height {
				t.Errorf("%s imports %s, which is not below %s/", name, imported, from)
			}
		}
		return nil
	})
	if err != nil || imports == 0 {
		t.Fatalf("read %d imports: %v", imports, err)
	}
}
