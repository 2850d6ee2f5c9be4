package scriptlet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// shell follows one script. Each step returns its exit status, and an error for
// what cannot be followed.
type shell struct {
	sys       *system
	source    string
	steps     *int // shared with subshells
	variables map[string]string
	functions map[string]*syntax.Stmt
	shadowed  map[string]string // what the running function's local variables hide; nil outside a function
	stdin     string
	stdout    *strings.Builder // nil if nothing reads it

	loops       int  // how many loops the step is inside
	substituted int  // the status of the last command substitution
	tested      bool // the step is part of a condition, so `set -e` does not apply
	errexit     bool
	pipefail    bool
}

// These limits are far above what any RPM macro needs.
const (
	maxScript = 64 << 10
	maxValue  = 4 << 10
	maxSteps  = 10_000
)

// errUnknown says that a step cannot be followed. The statement that holds the step turns it
// into a stop, which quotes the statement.
var errUnknown = errors.New("unknown")

// stop is the statement at which a script was refused.
type stop struct {
	reason string
	offset int // in the script
}

func (s *stop) Error() string { return s.reason }

func (sh *shell) stopAt(s *syntax.Stmt, verb string) error {
	start, end := min(int(s.Pos().Offset()), len(sh.source)), min(int(s.End().Offset()), len(sh.source))
	text, _, _ := strings.Cut(strings.ReplaceAll(sh.source[start:max(start, end)], "\\\n", " "), "\n")
	text = strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ";")
	return &stop{fmt.Sprintf("%s `%.100s` (line %d)", verb, text, s.Pos().Line()), start}
}

func runShell(sys *system, source string) error {
	if len(source) > maxScript {
		return errors.New("is too long to follow")
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		return fmt.Errorf("cannot be parsed: %w", err)
	}
	sh := &shell{
		sys: sys, source: source, steps: new(int), functions: map[string]*syntax.Stmt{},
		variables: map[string]string{"1": "1", "2": "1", "#": "1", "?": "0"},
	}
	status, err := sh.list(file.Stmts)
	exit, exited := errors.AsType[*jump](err)
	switch {
	case !exited:
		return err
	case status != 0 && !exit.bare:
		return sh.stopAt(exit.from, "fails at")
	}
	return nil
}

func (sh *shell) list(statements []*syntax.Stmt) (status int, err error) {
	for _, s := range statements {
		if status, err = sh.statement(s); err != nil {
			break
		}
	}
	return status, err
}

// condition runs statements whose status is about to be tested.
func (sh *shell) condition(statements ...*syntax.Stmt) (int, error) {
	defer func(was bool) { sh.tested = was }(sh.tested)
	sh.tested = true
	return sh.list(statements)
}

func (sh *shell) statement(s *syntax.Stmt) (int, error) {
	*sh.steps++
	if *sh.steps > maxSteps {
		return 0, errors.New("is too long to follow")
	}
	defer func(was bool) { sh.tested = was }(sh.tested)
	sh.tested = sh.tested || s.Negated
	status, err := sh.redirected(s)
	if leaving, ok := errors.AsType[*jump](err); ok {
		leaving.from = cmp.Or(leaving.from, s)
		return status, err
	}
	if err == errUnknown {
		return 0, sh.stopAt(s, "runs")
	}
	if s.Negated {
		status = statusOf(status != 0)
	}
	sh.variables["?"] = strconv.Itoa(status)
	if err == nil && status != 0 && sh.errexit && !sh.tested && hasOwnStatus(s.Cmd) {
		err = &jump{builtin: "exit", from: s}
	}
	return status, err
}

// hasOwnStatus reports whether `set -e` looks at a command itself, and not only at those inside it.
func hasOwnStatus(command syntax.Command) bool {
	switch c := command.(type) {
	case *syntax.CallExpr, *syntax.TestClause, *syntax.Subshell:
		return true
	case *syntax.BinaryCmd:
		return c.Op != syntax.AndStmt && c.Op != syntax.OrStmt
	}
	return false
}

// redirected runs a statement's command with its redirections. Error output may
// only be thrown away, or joined to the output.
func (sh *shell) redirected(s *syntax.Stmt) (int, error) {
	defer func(in string, out *strings.Builder) { sh.stdin, sh.stdout = in, out }(sh.stdin, sh.stdout)
	file := ""
	for _, r := range s.Redirs {
		target, err := sh.literal(r.Word)
		ofOutput := r.Op != syntax.RdrIn && (r.N == nil || r.N.Value == "1")
		switch {
		case err != nil:
		case r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc:
			sh.stdin = ""
			if r.Hdoc != nil {
				sh.stdin, err = expandWith(sh, r.Hdoc, expand.Document)
			}
		case r.Op == syntax.RdrIn && target == "/dev/null":
			sh.stdin = ""
		case r.Op == syntax.DplOut && target == "1":
		case file != "" && ofOutput, r.Op == syntax.WordHdoc:
			err = errUnknown
		case target == "/dev/null", r.Op == syntax.DplOut && (target == "2" || target == "-"):
			if ofOutput {
				sh.stdout = nil
			}
		case ofOutput && (r.Op == syntax.RdrOut || r.Op == syntax.AppOut):
			file, sh.stdout = target, &strings.Builder{}
			err = sh.sys.write(file, "", r.Op == syntax.AppOut)
		default:
			err = errUnknown
		}
		if err != nil {
			return 0, err
		}
	}
	status, err := sh.command(s.Cmd)
	if file != "" && err != errUnknown {
		err = cmp.Or(sh.sys.write(file, sh.stdout.String(), true), err)
	}
	return status, err
}

func (sh *shell) command(command syntax.Command) (int, error) {
	switch c := command.(type) {
	case *syntax.CallExpr:
		return sh.call(c)
	case *syntax.DeclClause:
		return 0, sh.declare(c)
	case *syntax.FuncDecl:
		sh.functions[c.Name.Value] = c.Body
		return 0, nil
	case *syntax.Block:
		return sh.list(c.Stmts)
	case *syntax.Subshell:
		return sh.subshell(c.Stmts, sh.stdin, sh.stdout)
	case *syntax.BinaryCmd:
		return sh.binary(c)
	case *syntax.IfClause:
		status, err := sh.condition(c.Cond...)
		switch {
		case err != nil:
			return status, err
		case status == 0:
			return sh.list(c.Then)
		case c.Else != nil:
			return sh.command(c.Else)
		}
		return 0, nil
	case *syntax.ForClause:
		return sh.loop(c)
	case *syntax.CaseClause:
		return sh.caseClause(c)
	case *syntax.TestClause:
		ok, err := sh.bashTest(c.X)
		return statusOf(ok), err
	}
	return 0, errUnknown
}

// subshell runs statements that can neither change this shell's variables nor end it.
func (sh *shell) subshell(statements []*syntax.Stmt, stdin string, stdout *strings.Builder) (int, error) {
	sub := *sh
	sub.variables, sub.functions, sub.shadowed = maps.Clone(sh.variables), maps.Clone(sh.functions), maps.Clone(sh.shadowed)
	sub.stdin, sub.stdout, sub.loops = stdin, stdout, 0
	status, err := sub.list(statements)
	if _, left := errors.AsType[*jump](err); left {
		return status, nil
	}
	return status, err
}

// capture returns what statements print, and their status.
func (sh *shell) capture(statements []*syntax.Stmt) (string, int, error) {
	var output strings.Builder
	status, err := sh.subshell(statements, sh.stdin, &output)
	return output.String(), status, err
}

func (sh *shell) binary(c *syntax.BinaryCmd) (int, error) {
	if c.Op == syntax.AndStmt || c.Op == syntax.OrStmt {
		if status, err := sh.condition(c.X); err != nil || (status == 0) == (c.Op == syntax.OrStmt) {
			return status, err
		}
		return sh.statement(c.Y)
	}
	piped, first, err := sh.capture([]*syntax.Stmt{c.X})
	if err != nil {
		return 0, err
	}
	status, err := sh.subshell([]*syntax.Stmt{c.Y}, piped, sh.stdout)
	if sh.pipefail {
		status = cmp.Or(status, first)
	}
	return status, err
}

func (sh *shell) loop(c *syntax.ForClause) (status int, err error) {
	over, isList := c.Loop.(*syntax.WordIter)
	if !isList || !over.InPos.IsValid() || c.Select {
		return 0, errUnknown
	}
	items, err := sh.fields(over.Items)
	sh.loops++
	defer func() { sh.loops-- }()
	for i := 0; i < len(items) && err == nil; i++ {
		if isPattern(items[i]) {
			return 0, errUnknown
		}
		sh.variables[over.Name.Value] = items[i]
		status, err = sh.list(c.Do)
		if leaving, ok := errors.AsType[*jump](err); ok && leaving.loops > 0 {
			leaving.loops--
			if leaving.loops == 0 && leaving.builtin == "break" {
				return 0, nil
			} else if leaving.loops == 0 {
				err = nil
			}
		}
	}
	return status, err
}

func (sh *shell) caseClause(c *syntax.CaseClause) (int, error) {
	value, err := sh.literal(c.Word)
	if err != nil {
		return 0, err
	}
	for _, item := range c.Items {
		for _, word := range item.Patterns {
			pattern, err := sh.literal(word)
			anything := word.Lit() == "*"
			if err != nil || item.Op != syntax.Break || !anything && isPattern(pattern) {
				return 0, errUnknown
			}
			if anything || pattern == value {
				return sh.list(item.Stmts)
			}
		}
	}
	return 0, nil
}

func isPattern(word string) bool { return strings.ContainsAny(word, "*?[") }

func statusOf(ok bool) int {
	if ok {
		return 0
	}
	return 1
}
