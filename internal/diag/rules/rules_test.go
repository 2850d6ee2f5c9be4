package rules_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/diag/rules"
)

// TestCatalogueMatchesTheSource takes a rule to be a string literal that a call
// passes as a parameter called `rule`, or a constant of that name.
func TestCatalogueMatchesTheSource(t *testing.T) {
	type function struct{ pkg, name string }
	var files []*ast.File
	ruleParameter := map[function]int{}
	source := os.DirFS("../../..")
	err := fs.WalkDir(source, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, 0)
		files = append(files, file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok {
				index := 0
				for _, field := range f.Type.Params.List {
					for _, name := range field.Names {
						if name.Name == "rule" {
							ruleParameter[function{file.Name.Name, f.Name.Name}] = index
						}
						index++
					}
				}
			}
		}
	}

	used := map[string]string{}
	record := func(value ast.Expr, file *ast.File) {
		if literal, ok := value.(*ast.BasicLit); ok {
			name, _ := strconv.Unquote(literal.Value)
			used[name] = file.Name.Name
		}
	}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if constant, ok := node.(*ast.ValueSpec); ok && constant.Names[0].Name == "rule" && constant.Values != nil {
				record(constant.Values[0], file)
			}
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			callee := function{pkg: file.Name.Name}
			switch f := call.Fun.(type) {
			case *ast.Ident:
				callee.name = f.Name
			case *ast.SelectorExpr:
				if receiver, ok := f.X.(*ast.Ident); ok && receiver.Name == "diag" {
					callee.pkg = "diag"
				}
				callee.name = f.Sel.Name
			}
			if index, ok := ruleParameter[callee]; ok && index < len(call.Args) {
				record(call.Args[index], file)
			}
		}
	}

	for name, pkg := range used {
		if _, err := rules.Lookup(name); err != nil {
			t.Errorf("the catalogue lacks %s, which %s reports", name, pkg)
		}
	}
	for _, rule := range rules.All() {
		if used[rule.Name] == "" || !regexp.MustCompile(`^\S.+\.$`).MatchString(rule.Meaning) {
			t.Errorf("%s is never reported, or has no meaning", rule.Name)
		}
	}
}
