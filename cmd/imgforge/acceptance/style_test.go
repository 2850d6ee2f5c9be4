package acceptance

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// sourceFiles returns the repository's files with one of the extensions, by their paths from its top.
func sourceFiles(t *testing.T, extensions ...string) map[string]string {
	t.Helper()
	source, files := os.DirFS(repository), map[string]string{}
	err := fs.WalkDir(source, ".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && slices.Contains(extensions, path.Ext(name)) {
			files[name] = string(must(fs.ReadFile(source, name)))
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	return files
}

func TestNoLineNeedsScrolling(t *testing.T) {
	const limit, tab = 130, "    "
	for name, text := range sourceFiles(t, ".go", ".sh") {
		for i, line := range strings.Split(text, "\n") {
			if width := utf8.RuneCountInString(strings.ReplaceAll(line, "\t", tab)); width > limit {
				t.Errorf("%s:%d is %d columns wide; the limit is %d", name, i+1, width, limit)
			}
		}
	}
}

// The first clause of an if or a switch may declare variables for it, or make the call whose error it tests.
// Any other effect there is easily overlooked.
func TestNoAssignmentHidesInAnIf(t *testing.T) {
	positions := token.NewFileSet()
	for name, text := range sourceFiles(t, ".go") {
		ast.Inspect(must(parser.ParseFile(positions, name, text, 0)), func(n ast.Node) bool {
			var first ast.Stmt
			var testsError bool
			switch n := n.(type) {
			case *ast.IfStmt:
				first, testsError = n.Init, types.ExprString(n.Cond) == "err != nil"
			case *ast.SwitchStmt:
				first = n.Init
			}
			if first != nil && !isPlain(first, testsError) {
				t.Errorf("%s: make this a statement of its own", positions.Position(first.Pos()))
			}
			return true
		})
	}
}

func isPlain(first ast.Stmt, testsError bool) bool {
	s, assigns := first.(*ast.AssignStmt)
	return assigns && (s.Tok == token.DEFINE || testsError && types.ExprString(s.Lhs[len(s.Lhs)-1]) == "err")
}
