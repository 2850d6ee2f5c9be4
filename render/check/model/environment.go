package model

import (
	"regexp"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// Variable is one assignment to a service's environment.
type Variable struct {
	Name, Value string
	Pos         diag.Pos
	InFile      *File // the EnvironmentFile, or nil for Environment=
}

// Environment returns a service's variables on this node. As in systemd, an EnvironmentFile= overrides the Environment=
// lines.
type Environment struct {
	// Variables are in the order of precedence: of two with one name, the later wins.
	Variables []Variable
	// Partial is set if a file whose contents are not known may set more variables.
	Partial bool
}

// Lookup returns the last assignment to a variable, which is the one that takes effect.
func (e Environment) Lookup(name string) (Variable, bool) {
	for i := len(e.Variables) - 1; i >= 0; i-- {
		if e.Variables[i].Name == name {
			return e.Variables[i], true
		}
	}
	return Variable{}, false
}

// Environment returns a service's variables on this node. Its files win over its Environment= lines.
func (n *Node) Environment(u *Unit) Environment {
	env := Environment{Partial: !u.IsFullyKnown()}
	for _, s := range u.List("Service", "Environment") {
		words, _ := s.Words()
		for _, w := range words {
			if name, value, ok := strings.Cut(u.ExpandSpecifiers(w).Text, "="); ok {
				env.Variables = append(env.Variables, Variable{Name: name, Value: value, Pos: w.Pos})
			}
		}
	}
	for _, s := range u.List("Service", "EnvironmentFile") {
		f := n.File(u.ExpandSpecifiers(Word{Text: strings.TrimPrefix(s.Value, "-")}).Text)
		env.Partial = env.Partial || f == nil || !f.Known
		if f != nil {
			env.Variables = append(env.Variables, ParseEnvironment(f)...)
		}
	}
	return env
}

// ParseEnvironment reads a file of NAME=VALUE lines. The result is cached.
func ParseEnvironment(f *File) []Variable { return Memo(f, parseEnvironment) }

func parseEnvironment(f *File) (variables []Variable) {
	for offset := 0; offset < len(f.Text); {
		line, _, _ := strings.Cut(f.Text[offset:], "\n")
		name, _, assigns := strings.Cut(line, "=")
		trimmed := strings.TrimSpace(name)
		if !assigns || trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';' {
			offset += len(line) + 1
			continue
		}
		value, length := environmentValue(f.Text[offset+len(name)+1:])
		variables = append(variables, Variable{trimmed, value, f.AtOffset(offset), f})
		offset += len(name) + 1 + length
	}
	return variables
}

// environmentValue reads one value, which ends at the first line end that is neither quoted nor escaped. It also returns
// how many bytes it read.
func environmentValue(text string) (value string, length int) {
	var out []byte
	var quote byte
	mayQuote := true // a quote opens only at the value's start, or right after another quoted part
	for ; length < len(text); length++ {
		switch c := text[length]; {
		case quote == 0 && c == '\n':
			return strings.TrimRight(string(out), " \t\r"), length + 1
		case c == '\\' && quote != '\'' && length+1 < len(text):
			length++
			if text[length] != '\n' {
				out = append(out, text[length])
			}
		case quote != 0 && c == quote:
			quote, mayQuote = 0, true
		case quote == 0 && mayQuote && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && mayQuote && (c == ' ' || c == '\t'):
		default:
			out, mayQuote = append(out, c), false
		}
	}
	return string(out), length
}

var variableReference = regexp.MustCompile(`\$\$|\$\{\w+\}`)

// Expand returns a command's words as the program gets them. A word that came
// from a variable has the place of that assignment.
func (e Environment) Expand(c Command) (words []Word) {
	if strings.Contains(c.Prefix, ":") {
		return c.Words
	}
	for _, w := range c.Words {
		name, whole := strings.CutPrefix(w.Text, "$")
		if !whole || name == "" || name[0] == '{' || name[0] == '$' {
			words = append(words, e.expandWithin(w))
			continue
		}
		v, set := e.Lookup(name)
		if !set && (e.Partial || name == "MAINPID") {
			words = append(words, Word{w.Text, w.Pos, true})
		}
		words = append(words, v.Words()...)
	}
	return words
}

// Words splits the value as systemd does for $NAME.
func (v Variable) Words() []Word {
	words, _ := Setting{Value: v.Value, File: &File{Pos: v.Pos}}.Words()
	return words
}

func (e Environment) expandWithin(w Word) Word {
	if !strings.Contains(w.Text, "$") {
		return w
	}
	w.Text = variableReference.ReplaceAllStringFunc(w.Text, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		v, set := e.Lookup(reference[2 : len(reference)-1])
		if !set {
			w.Unknown = true
			return reference
		}
		return v.Value
	})
	return w
}
