package scriptlet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// shell follows one script. Each step returns whether it succeeded, and an
// error for what cannot be followed.
type shell struct {
	sys       *system
	source    string
	variables map[string]string
	steps     int
}

// Bounds far above any macro's needs.
const (
	maxScript = 64 << 10
	maxValue  = 4 << 10
	maxSteps  = 10_000
)

var (
	errExit    = errors.New("exit")
	errUnknown = errors.New("unknown")
)

func runShell(sys *system, source string) error {
	if len(source) > maxScript {
		return errors.New("is too long to follow")
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		return fmt.Errorf("cannot be parsed: %w", err)
	}
	sh := &shell{sys: sys, source: source, variables: map[string]string{"1": "1", "2": "1", "#": "1"}}
	if _, err := sh.list(file.Stmts); err != errExit {
		return err
	}
	return nil
}

func (sh *shell) list(statements []*syntax.Stmt) (ok bool, err error) {
	ok = true
	for _, s := range statements {
		if ok, err = sh.statement(s, ""); err != nil {
			break
		}
	}
	return ok, err
}

func (sh *shell) statement(s *syntax.Stmt, input string) (ok bool, err error) {
	if sh.steps++; sh.steps > maxSteps {
		return false, errors.New("is too long to follow")
	}
	if input, err = sh.redirect(s.Redirs, input); err == nil {
		ok, err = sh.command(s.Cmd, input)
	}
	if err == errUnknown {
		text, _, _ := strings.Cut(sh.source[min(int(s.Pos().Offset()), len(sh.source)):], "\n")
		err = fmt.Errorf("runs `%.100s` (line %d), which is none of the usual systemd, sysusers and ldconfig steps", strings.TrimSpace(text), s.Pos().Line())
	}
	ok = ok != s.Negated
	sh.variables["?"] = map[bool]string{true: "0", false: "1"}[ok]
	return ok, err
}

// redirect returns a statement's input. Output may only be thrown away.
func (sh *shell) redirect(redirects []*syntax.Redirect, input string) (string, error) {
	for _, r := range redirects {
		switch target := r.Word.Lit(); {
		case r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc:
			if r.Hdoc != nil {
				var err error
				if input, err = expandWith(sh, r.Hdoc, expand.Document); err != nil {
					return "", err
				}
			}
		case target == "/dev/null", r.Op == syntax.DplOut && slices.Contains([]string{"1", "2", "-"}, target):
		default:
			return "", errUnknown
		}
	}
	return input, nil
}

func (sh *shell) command(command syntax.Command, input string) (bool, error) {
	switch c := command.(type) {
	case *syntax.CallExpr:
		return sh.call(c, input)
	case *syntax.Block:
		return sh.list(c.Stmts)
	case *syntax.BinaryCmd:
		return sh.binary(c)
	case *syntax.IfClause:
		ok, err := sh.list(c.Cond)
		switch {
		case err != nil:
			return false, err
		case ok:
			return sh.list(c.Then)
		case c.Else != nil:
			return sh.command(c.Else, "")
		}
		return true, nil
	case *syntax.ForClause:
		return sh.loop(c)
	case *syntax.CaseClause:
		return sh.choose(c)
	case *syntax.TestClause:
		return sh.bashTest(c.X)
	}
	return false, errUnknown
}

func (sh *shell) binary(c *syntax.BinaryCmd) (bool, error) {
	if c.Op == syntax.AndStmt || c.Op == syntax.OrStmt {
		if ok, err := sh.statement(c.X, ""); err != nil || ok == (c.Op == syntax.OrStmt) {
			return ok, err
		}
		return sh.statement(c.Y, "")
	}
	echo, isCall := c.X.Cmd.(*syntax.CallExpr) // the one pipe that is known
	if !isCall || len(c.X.Redirs) > 0 {
		return false, errUnknown
	}
	words, err := sh.fields(echo.Args)
	if err != nil || len(words) == 0 || words[0] != "echo" {
		return false, errUnknown
	}
	return sh.statement(c.Y, strings.Join(words[1:], " "))
}

func (sh *shell) loop(c *syntax.ForClause) (ok bool, err error) {
	over, isList := c.Loop.(*syntax.WordIter)
	if !isList || !over.InPos.IsValid() {
		return false, errUnknown
	}
	items, err := sh.fields(over.Items)
	ok = true
	for i := 0; i < len(items) && err == nil; i++ {
		if strings.ContainsAny(items[i], "*?[") {
			return false, errUnknown
		}
		sh.variables[over.Name.Value] = items[i]
		ok, err = sh.list(c.Do)
	}
	return ok, err
}

func (sh *shell) choose(c *syntax.CaseClause) (bool, error) {
	value, err := sh.literal(c.Word)
	if err != nil {
		return false, err
	}
	for _, item := range c.Items {
		for _, word := range item.Patterns {
			pattern, err := sh.literal(word)
			if err != nil || item.Op != syntax.Break || pattern != "*" && strings.ContainsAny(pattern, "*?[") {
				return false, errUnknown
			}
			if pattern == "*" || pattern == value {
				return sh.list(item.Stmts)
			}
		}
	}
	return true, nil
}

func (sh *shell) call(c *syntax.CallExpr, input string) (bool, error) {
	for _, assign := range c.Assigns {
		value, err := sh.literal(assign.Value)
		if err != nil || assign.Append || assign.Array != nil || assign.Index != nil || len(value) > maxValue {
			return false, errUnknown
		}
		if len(c.Args) == 0 {
			sh.variables[assign.Name.Value] = value
		}
	}
	words, err := sh.fields(c.Args)
	if err != nil || len(words) == 0 {
		return true, err
	}
	return sh.sys.call(words[0], words[1:], input)
}

func (sh *shell) literal(word *syntax.Word) (string, error) {
	if word == nil {
		return "", nil
	}
	return expandWith(sh, word, expand.Literal)
}

func (sh *shell) fields(words []*syntax.Word) (all []string, err error) {
	for _, word := range words {
		braces := slices.ContainsFunc(word.Parts, func(part syntax.WordPart) bool {
			lit, ok := part.(*syntax.Lit)
			return ok && strings.Contains(lit.Value, "{")
		})
		if braces {
			return nil, errUnknown
		}
		fields, err := expandWith(sh, word, func(c *expand.Config, w *syntax.Word) ([]string, error) { return expand.Fields(c, w) })
		if all = append(all, fields...); err != nil || len(all) > maxSteps {
			return nil, errUnknown
		}
	}
	return all, nil
}

// expandWith expands a word of text, quotes and plain variables. Nothing of
// this machine is consulted: not its files, users or environment.
func expandWith[T any](sh *shell, word *syntax.Word, how func(*expand.Config, *syntax.Word) (T, error)) (result T, err error) {
	plain := !strings.HasPrefix(sh.source[min(int(word.Pos().Offset()), len(sh.source)):], "~")
	syntax.Walk(word, func(node syntax.Node) bool {
		switch n := node.(type) {
		case nil, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.ParamExp:
			plain = plain && plainVariable(n)
		default:
			plain = false
		}
		return plain
	})
	if !plain {
		return result, errUnknown
	}
	if result, err = how(&expand.Config{Env: expand.FuncEnviron(func(name string) string { return sh.variables[name] })}, word); err != nil {
		return result, errUnknown
	}
	return result, nil
}

func plainVariable(p *syntax.ParamExp) bool {
	known := []syntax.ParExpOperator{
		syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.RemSmallSuffix, syntax.RemLargeSuffix, syntax.RemSmallPrefix, syntax.RemLargePrefix,
	}
	return p.Param != nil && p.Param.Value != "@" && p.Param.Value != "*" && !p.Excl && !p.Width && p.Index == nil && p.Slice == nil && p.Repl == nil &&
		(p.Exp == nil || slices.Contains(known, p.Exp.Op))
}
