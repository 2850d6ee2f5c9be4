package scriptlet

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// jump is the error by which exit, return, break or continue travels up to the shell, function or loop that it leaves.
type jump struct {
	builtin string
	loops   int  // how many loops break or continue has yet to leave
	bare    bool // it has no argument, so it counts as reaching the end of the script
	from    *syntax.Stmt
}

func (j *jump) Error() string { return j.builtin }

// call runs a simple command: assignments, a function, one of the shell's own commands, or a program.
func (sh *shell) call(c *syntax.CallExpr) (int, error) {
	sh.substituted = 0
	words, err := sh.fields(c.Args)
	if err != nil {
		return 0, err
	}
	if len(words) == 0 {
		err := sh.assign(c.Assigns)
		return sh.substituted, err
	}
	if len(c.Assigns) > 0 { // these last only as long as the command
		before := maps.Clone(sh.variables)
		defer func() {
			for _, a := range c.Assigns {
				sh.variables[a.Name.Value] = before[a.Name.Value]
			}
		}()
		if err := sh.assign(c.Assigns); err != nil {
			return 0, err
		}
	}
	name, args := words[0], words[1:]
	switch {
	case sh.functions[name] != nil:
		return sh.function(sh.functions[name], args)
	case name == "exit" || name == "return" || name == "break" || name == "continue":
		return sh.leave(name, args)
	case name == "set":
		return 0, sh.set(args)
	}
	r, err := sh.sys.call(name, args, sh.stdin)
	if err != nil || sh.stdout == nil {
		return r.status, err
	}
	if !r.outputKnown || sh.stdout.Len()+len(r.output) > maxValue {
		return 0, errUnknown
	}
	sh.stdout.WriteString(r.output)
	return r.status, nil
}

func (sh *shell) assign(assigns []*syntax.Assign) error {
	for _, a := range assigns {
		value, err := sh.literal(a.Value)
		if err != nil {
			return err
		}
		if a.Name == nil || a.Append || a.Array != nil || a.Index != nil || len(value) > maxValue {
			return errUnknown
		}
		if !a.Naked {
			sh.variables[a.Name.Value] = value
		}
	}
	return nil
}

func (sh *shell) declare(c *syntax.DeclClause) error {
	switch kind := c.Variant.Value; {
	case kind == "export" || kind == "readonly":
	case kind == "local" && sh.shadowed != nil:
		for _, a := range c.Args {
			if a.Name == nil {
				return errUnknown
			}
			sh.shadow(a.Name.Value)
			if a.Naked {
				sh.variables[a.Name.Value] = ""
			}
		}
	default:
		return errUnknown
	}
	return sh.assign(c.Args)
}

// shadow remembers a variable's value, to put it back when the function returns.
func (sh *shell) shadow(name string) {
	if _, done := sh.shadowed[name]; !done {
		sh.shadowed[name] = sh.variables[name]
	}
}

func (sh *shell) function(body *syntax.Stmt, args []string) (int, error) {
	const maxArguments = 9
	if len(args) > maxArguments {
		return 0, errUnknown
	}
	outer, loops := sh.shadowed, sh.loops
	sh.shadowed, sh.loops = map[string]string{}, 0
	for i, arg := range slices.Concat(args, make([]string, maxArguments-len(args))) {
		sh.shadow(strconv.Itoa(i + 1))
		sh.variables[strconv.Itoa(i+1)] = arg
	}
	sh.shadow("#")
	sh.variables["#"] = strconv.Itoa(len(args))
	status, err := sh.statement(body)
	maps.Copy(sh.variables, sh.shadowed)
	sh.shadowed, sh.loops = outer, loops
	if leaving, ok := errors.AsType[*jump](err); ok && leaving.builtin == "return" {
		return status, nil
	}
	return status, err
}

// leave runs exit, return, break or continue.
func (sh *shell) leave(builtin string, args []string) (int, error) {
	ofLoop := builtin == "break" || builtin == "continue"
	text := sh.variables["?"]
	if len(args) > 0 {
		text = args[0]
	} else if ofLoop {
		text = "1"
	}
	n, err := strconv.ParseUint(text, 10, 8)
	switch {
	case err != nil, len(args) > 1, ofLoop && (n == 0 || sh.loops == 0), builtin == "return" && sh.shadowed == nil:
		return 0, errUnknown
	case ofLoop:
		return 0, &jump{builtin: builtin, loops: min(int(n), sh.loops)}
	}
	return int(n), &jump{builtin: builtin, bare: len(args) == 0}
}

// set follows `set -e` and `set -o pipefail`. It ignores -u and -x, which change nothing in a script that works.
func (sh *shell) set(args []string) error {
	for len(args) > 0 {
		letters, on := strings.CutPrefix(args[0], "-")
		if !on && !strings.HasPrefix(letters, "+") || strings.Trim(letters, "+euxo") != "" || letters == "" {
			return errUnknown
		}
		args = args[1:]
		if strings.Contains(letters, "e") {
			sh.errexit = on
		}
		if strings.Contains(letters, "o") {
			if len(args) == 0 || args[0] != "pipefail" {
				return errUnknown
			}
			sh.pipefail, args = on, args[1:]
		}
	}
	return nil
}
