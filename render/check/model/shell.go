package model

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// script is what can be told of shell text without running it.
type script struct {
	commands     []shellCommand
	redirects    []Word          // the files that it writes to
	probed       map[string]bool // programs that it looks for, by name
	path         []string        // what it adds to PATH
	open         bool            // it may define commands that are not seen
	pipesToShell bool

	functions map[string]bool
	variables map[string]*syntax.Word // nil for one that is assigned more than once
	portable  bool                    // it asks which OS it is on
}

type shellCommand struct {
	words []shellWord
	how   How
	context
}

type shellWord struct {
	text    string
	line    int
	unknown bool
}

// context is what a command's surroundings say of it.
type context struct{ optional, doubtful bool }

var shellBuiltins = func() set {
	s := set{}
	s.add(strings.Fields(
		`: [ alias bg bind break builtin caller compgen complete compopt continue declare dirs disown echo enable eval exit export
		false fc fg getopts hash help history jobs kill let local logout mapfile popd printf pwd read readarray readonly return set shift shopt suspend
		test times trap true type typeset ulimit umask unalias unset wait cd pushd . source`))
	return s
}()

var asksForOS = regexp.MustCompile(`os-release|_version|-release|lsb_release|uname`)

// parseScript finds nothing in text that is not valid shell.
func parseScript(text string) *script {
	s := &script{probed: map[string]bool{}, functions: map[string]bool{},
		variables: map[string]*syntax.Word{}, portable: asksForOS.MatchString(text)}
	const longest = 256 << 10 // a longer one is mostly an archive
	if len(text) > longest {
		return s
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return s
	}
	syntax.Walk(file, s.declare)
	s.walk(file, context{})
	return s
}

// declare notes the functions and variables.
func (s *script) declare(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.FuncDecl:
		s.functions[node.Name.Value] = true
	case *syntax.WordIter:
		s.variables[node.Name.Value] = nil
	case *syntax.Assign:
		if node.Name == nil || node.Naked {
			break
		}
		name := node.Name.Value
		if _, again := s.variables[name]; again || node.Append {
			s.variables[name] = nil
		} else {
			s.variables[name] = node.Value
		}
		if name == "PATH" && node.Value != nil {
			s.variables[name] = nil
			s.extendPath(s.word(node.Value).text)
		}
	}
	return true
}

func (s *script) extendPath(value string) {
	for dir := range strings.SplitSeq(value, ":") {
		if path.IsAbs(dir) && !strings.Contains(dir, "$") {
			s.path = append(s.path, dir)
		} else if dir != "$PATH" {
			s.open = true
		}
	}
}

func (s *script) walk(root syntax.Node, in context) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			s.call(node, in)
		case *syntax.UnaryTest:
			if w, ok := node.X.(*syntax.Word); ok && slices.Contains(fileTests, node.Op.String()) {
				s.probe(s.word(w).text)
			}
		case *syntax.Redirect:
			if slices.Contains([]syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.ClbOut, syntax.RdrAll, syntax.AppAll},
				node.Op) {
				w := s.word(node.Word)
				s.redirects = append(s.redirects, Word{Text: w.text, Unknown: w.unknown})
			}
		case *syntax.BinaryCmd:
			s.list(node, in)
			return false
		case *syntax.IfClause:
			s.branches(node, in)
			return false
		case *syntax.CaseClause:
			for _, item := range node.Items {
				s.walk(item, context{in.optional, in.doubtful || s.portable})
			}
			return false
		}
		return true
	})
}

var fileTests = []string{"-x", "-f", "-e", "-r", "-s"}

// probe notes that the script looks for a program, and so may cope without it.
func (s *script) probe(name string) { s.probed[path.Base(name)] = true }

// list walks a && b, a || b or a | b.
func (s *script) list(node *syntax.BinaryCmd, in context) {
	left, right := in, in
	next := ""
	if call, ok := node.Y.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
		next = path.Base(call.Args[0].Lit())
		if next == "sudo" && len(call.Args) > 1 {
			next = call.Args[1].Lit()
		}
	}
	switch node.Op {
	case syntax.OrStmt:
		left.optional = left.optional || next == "true" || next == ":"
		// Either of two programs may be all that the script needs.
		if first, ok := node.X.Cmd.(*syntax.CallExpr); ok && len(first.Args) > 0 &&
			isAlternative(path.Base(first.Args[0].Lit()), next) {
			left.optional, right.doubtful = true, true
		}
	case syntax.Pipe, syntax.PipeAll:
		s.pipesToShell = s.pipesToShell || isShell(next)
	}
	s.walk(node.X, left)
	s.walk(node.Y, right)
}

func isAlternative(a, b string) bool {
	return a != b &&
		slices.ContainsFunc([][]string{{"curl", "wget"}, {"podman", "docker"}, {"python", "python3"}}, func(group []string) bool {
			return slices.Contains(group, a) && slices.Contains(group, b)
		})
}

func (s *script) branches(node *syntax.IfClause, in context) {
	for ; node != nil; node = node.Else {
		for _, statement := range node.Cond {
			s.walk(statement, in)
		}
		in.doubtful = in.doubtful || s.portable
		for _, statement := range node.Then {
			s.walk(statement, in)
		}
		// What follows a search for one program is a fallback.
		in.doubtful = in.doubtful || len(node.Cond) > 0 && !node.Cond[0].Negated && isSearch(node.Cond[0])
	}
}

func isSearch(statement *syntax.Stmt) bool {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 0 && slices.Contains([]string{"command", "type", "hash", "which"}, call.Args[0].Lit())
}

func (s *script) call(node *syntax.CallExpr, in context) {
	if len(node.Args) == 0 {
		return
	}
	command := shellCommand{context: in}
	for _, arg := range node.Args {
		command.words = append(command.words, s.word(arg))
	}
	name, args := command.words[0].text, command.words[1:]
	for i, arg := range args {
		searches := name == "type" || name == "hash" || name == "which" ||
			name == "command" && strings.EqualFold(args[0].text, "-v")
		if searches || (name == "[" || name == "test") && i > 0 && slices.Contains(fileTests, args[i-1].text) {
			s.probe(arg.text)
		}
	}
	switch {
	case s.functions[name]:
	case (name == "." || name == "source") && len(args) > 0:
		s.open = s.open || path.Base(args[0].text) != "os-release" && path.Ext(args[0].text) != ".env"
		if path.IsAbs(args[0].text) {
			s.commands = append(s.commands, shellCommand{args, AsShellText, in})
		}
	case (name == "cd" || name == "pushd") && len(args) > 0: // it may go on to write there
		s.redirects = append(s.redirects, Word{Text: args[0].text, Unknown: args[0].unknown})
	case name == "eval" || name == "alias":
		s.open = true
	case !shellBuiltins[name]:
		s.commands = append(s.commands, command)
	}
}

// word returns a word's text, with the variables that the script sets once.
func (s *script) word(w *syntax.Word) shellWord {
	result := shellWord{line: int(w.Pos().Line())}
	s.expand(&result, w.Parts, 0)
	return result
}

func (s *script) expand(w *shellWord, parts []syntax.WordPart, depth int) {
	const deepest = 4
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			w.text += strings.ReplaceAll(strings.ReplaceAll(part.Value, "\\\n", ""), `\`, "")
			w.unknown = w.unknown || w.text != "[" && strings.ContainsAny(part.Value, "*?[{~")
		case *syntax.SglQuoted:
			w.text += part.Value
		case *syntax.DblQuoted:
			s.expand(w, part.Parts, depth)
		case *syntax.ParamExp:
			plain := part.Param != nil && part.Exp == nil && part.Repl == nil &&
				part.Slice == nil && part.Index == nil && !part.Length && !part.Excl
			if plain && s.variables[part.Param.Value] != nil && depth < deepest && len(w.text) < 4096 {
				before := len(w.text)
				s.expand(w, s.variables[part.Param.Value].Parts, depth+1)
				w.unknown = w.unknown || strings.ContainsAny(w.text[before:], " \t\n") // it may be several words
			} else if w.text, w.unknown = w.text+"$", true; plain {
				w.text += part.Param.Value
			}
		default:
			w.text, w.unknown = w.text+"$", true
		}
	}
}
