package scriptlet

import (
	"cmp"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// test evaluates the arguments of test(1).
func (sys *system) test(args []string) (bool, error) {
	for _, joiner := range []string{"-o", "-a"} {
		if i := slices.Index(args, joiner); i > 0 {
			if left, err := sys.test(args[:i]); err != nil || left == (joiner == "-o") {
				return left, err
			}
			return sys.test(args[i+1:])
		}
	}
	switch {
	case len(args) <= 1:
		return len(args) == 1 && args[0] != "", nil
	case args[0] == "!":
		ok, err := sys.test(args[1:])
		return !ok, err
	case len(args) == 3:
		return compare(args[0], args[1], args[2])
	case len(args) == 2 && (args[0] == "-n" || args[0] == "-z"):
		return (args[1] == "") == (args[0] == "-z"), nil
	case len(args) == 2:
		return sys.testFile(args[0], args[1])
	}
	return false, errUnknown
}

var fileTypes = map[string]fs.FileMode{
	"-f": 0, "-d": fs.ModeDir, "-L": fs.ModeSymlink, "-h": fs.ModeSymlink, "-S": fs.ModeSocket, "-p": fs.ModeNamedPipe,
	"-b": fs.ModeDevice, "-c": fs.ModeDevice | fs.ModeCharDevice,
}

// testFile answers as for root, who may read and write anything.
func (sys *system) testFile(op, name string) (bool, error) {
	fileType, asksType := fileTypes[op]
	if !asksType && !slices.Contains([]string{"-e", "-r", "-w", "-x", "-s"}, op) {
		return false, errUnknown
	}
	f, _, err := sys.find(name, fileType != fs.ModeSymlink)
	switch {
	case f == nil:
		return false, err
	case asksType:
		return f.Mode.Type() == fileType, nil
	case op == "-x":
		return f.Mode.IsDir() || f.Mode&0o111 != 0, nil
	case op == "-s":
		return f.Mode.IsDir() || f.Size > 0, nil
	}
	return true, nil
}

func compare(a, op, b string) (bool, error) {
	if op == "=" || op == "==" || op == "!=" {
		return (a == b) == (op != "!="), nil
	}
	x, errX := strconv.Atoi(a)
	y, errY := strconv.Atoi(b)
	result, known := map[string]bool{"-eq": x == y, "-ne": x != y, "-lt": x < y, "-le": x <= y, "-gt": x > y, "-ge": x >= y}[op]
	if !known || errX != nil || errY != nil {
		return false, errUnknown
	}
	return result, nil
}

// bashTest evaluates [[ ]] by rewriting it as arguments of test(1). It refuses patterns.
func (sh *shell) bashTest(e syntax.TestExpr) (bool, error) {
	args, err := sh.testArguments(e)
	if err != nil {
		return false, err
	}
	return sh.sys.test(args)
}

func (sh *shell) testArguments(e syntax.TestExpr) ([]string, error) {
	switch e := e.(type) {
	case *syntax.Word:
		value, err := sh.literal(e)
		if strings.ContainsAny(value, "*?[") {
			err = errUnknown
		}
		return []string{value}, err
	case *syntax.UnaryTest:
		operand, err := sh.testArguments(e.X)
		return append([]string{e.Op.String()}, operand...), err
	case *syntax.BinaryTest:
		left, errLeft := sh.testArguments(e.X)
		right, errRight := sh.testArguments(e.Y)
		op := cmp.Or(map[string]string{"&&": "-a", "||": "-o"}[e.Op.String()], e.Op.String())
		return slices.Concat(left, []string{op}, right), cmp.Or(errLeft, errRight)
	}
	return nil, errUnknown
}
