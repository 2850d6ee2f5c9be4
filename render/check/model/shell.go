package model

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"mvdan.cc/sh/v3/syntax"
)

// script is what can be known about a shell script without running it.
type script struct {
	commands          []Call          // each word's Pos has only its line in the script
	redirects         []Word          // the files that it writes to
	probed            map[string]bool // programs that it looks for, by name
	path              []string        // what it adds to PATH
	hasUnseenCommands bool            // it may get commands from eval, an alias, a sourced file or a PATH that is not known
	pipesToShell      bool

	functions map[string]bool
	variables map[string]*syntax.Word // nil for one that is assigned more than once
	detectsOS bool                    // it asks which OS it is on
}

// context is what the surrounding code says about a command. See Call's Optional and Doubtful.
type context struct{ optional, doubtful bool }

var shellBuiltins = strings.Fields(`: [ alias bg bind break builtin caller compgen complete compopt continue declare dirs disown
	echo enable eval exit export false fc fg getopts hash help history jobs kill let local logout mapfile popd printf pwd read
	readarray readonly return set shift shopt suspend test times trap true type typeset ulimit umask unalias unset wait
	cd pushd . source`)

var asksForOS = regexp.MustCompile(`os-release|_version|-release|lsb_release|uname`)

// parseScript reads a shell script. For text that is not valid shell, it returns a script without commands.
func parseScript(text string) *script {
	s := &script{probed: map[string]bool{}, functions: map[string]bool{},
		variables: map[string]*syntax.Word{}, detectsOS: asksForOS.MatchString(text)}
	const longest = 256 << 10 // a longer script usually embeds an archive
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
			s.extendPath(s.word(node.Value).Text)
		}
	}
	return true
}

func (s *script) extendPath(value string) {
	for dir := range strings.SplitSeq(value, ":") {
		if path.IsAbs(dir) && !strings.Contains(dir, "$") {
			s.path = append(s.path, dir)
		} else if dir != "$PATH" {
			s.hasUnseenCommands = true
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
				s.probe(s.word(w).Text)
			}
		case *syntax.Redirect:
			switch node.Op {
			case syntax.RdrOut, syntax.AppOut, syntax.ClbOut, syntax.RdrAll, syntax.AppAll:
				s.redirects = append(s.redirects, s.word(node.Word))
			}
		case *syntax.BinaryCmd:
			s.list(node, in)
			return false
		case *syntax.IfClause:
			s.branches(node, in)
			return false
		case *syntax.CaseClause:
			for _, item := range node.Items {
				s.walk(item, context{in.optional, in.doubtful || s.detectsOS})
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
		in.doubtful = in.doubtful || s.detectsOS
		for _, statement := range node.Then {
			s.walk(statement, in)
		}
		// After a condition that looks for a program, the later branches are fallbacks that may never run.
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
	command := Call{Optional: in.optional, Doubtful: in.doubtful}
	command.Words = lists.Map(node.Args, s.word)
	name, args := command.Words[0].Text, command.Words[1:]
	for i, arg := range args {
		searches := name == "type" || name == "hash" || name == "which" ||
			name == "command" && strings.EqualFold(args[0].Text, "-v")
		if searches || (name == "[" || name == "test") && i > 0 && slices.Contains(fileTests, args[i-1].Text) {
			s.probe(arg.Text)
		}
	}
	switch {
	case s.functions[name]:
	case (name == "." || name == "source") && len(args) > 0:
		s.hasUnseenCommands = s.hasUnseenCommands || path.Base(args[0].Text) != "os-release" && path.Ext(args[0].Text) != ".env"
		if path.IsAbs(args[0].Text) {
			command.Words, command.How = args, AsShellText
			s.commands = append(s.commands, command)
		}
	case (name == "cd" || name == "pushd") && len(args) > 0:
		// The script may go on to write files in that folder.
		s.redirects = append(s.redirects, args[0])
	case name == "eval" || name == "alias":
		s.hasUnseenCommands = true
	case !slices.Contains(shellBuiltins, name):
		s.commands = append(s.commands, command)
	}
}

// word returns a word's text. It expands the variables that the script assigns exactly once, and marks the word Unknown if
// it has any other expansion.
func (s *script) word(w *syntax.Word) Word {
	result := Word{Pos: diag.Pos{Line: int(w.Pos().Line())}}
	s.expand(&result, w.Parts, 0)
	return result
}

func (s *script) expand(w *Word, parts []syntax.WordPart, depth int) {
	const deepest = 4
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			w.Text += strings.ReplaceAll(strings.ReplaceAll(part.Value, "\\\n", ""), `\`, "")
			w.Unknown = w.Unknown || w.Text != "[" && strings.ContainsAny(part.Value, "*?[{~")
		case *syntax.SglQuoted:
			w.Text += part.Value
		case *syntax.DblQuoted:
			s.expand(w, part.Parts, depth)
		case *syntax.ParamExp:
			plain := part.Param != nil && part.Exp == nil && part.Repl == nil &&
				part.Slice == nil && part.Index == nil && !part.Length && !part.Excl
			if plain && s.variables[part.Param.Value] != nil && depth < deepest && len(w.Text) < 4096 {
				before := len(w.Text)
				s.expand(w, s.variables[part.Param.Value].Parts, depth+1)
				w.Unknown = w.Unknown || strings.ContainsAny(w.Text[before:], " \t\n") // it may be several words
				continue
			}
			w.Text, w.Unknown = w.Text+"$", true
			if plain {
				w.Text += part.Param.Value
			}
		default:
			w.Text, w.Unknown = w.Text+"$", true
		}
	}
}
