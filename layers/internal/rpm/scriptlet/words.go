package scriptlet

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxBraces bounds the lists such as {a,b} in one word, as each multiplies its expansions.
const maxBraces = 2

func (sh *shell) literal(word *syntax.Word) (string, error) {
	if word == nil {
		return "", nil
	}
	return expandWith(sh, word, expand.Literal)
}

func (sh *shell) fields(words []*syntax.Word) (all []string, err error) {
	for _, word := range words {
		unquoted := ""
		for _, part := range word.Parts {
			if lit, ok := part.(*syntax.Lit); ok {
				unquoted += lit.Value
			}
		}
		braces := strings.Count(unquoted, "{")
		if braces > maxBraces || braces > 0 && (strings.Contains(unquoted, "..") || strings.Count(unquoted, ",") > 32) {
			return nil, errUnknown
		}
		// Expanding braces changes the word, which a loop needs again.
		fresh := &syntax.Word{Parts: slices.Clone(word.Parts)}
		fields, err := expandWith(sh, fresh,
			func(c *expand.Config, w *syntax.Word) ([]string, error) { return expand.Fields(c, w) })
		if err != nil {
			return nil, err
		}
		all = append(all, fields...)
		if len(all) > maxSteps {
			return nil, errUnknown
		}
	}
	return all, nil
}

// expandWith expands a word that consists of text, quotes, plain variables and command substitutions.
// It never consults the files, users or environment of the machine that runs imgforge.
func expandWith[T any](sh *shell, word *syntax.Word, how func(*expand.Config, *syntax.Word) (T, error)) (expanded T, err error) {
	plain := !strings.HasPrefix(sh.source[min(int(word.Pos().Offset()), len(sh.source)):], "~")
	syntax.Walk(word, func(node syntax.Node) bool {
		switch n := node.(type) {
		case nil, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.CmdSubst:
			// The library would read the file of $(<file) from this machine.
			plain = plain && !slices.ContainsFunc(n.Stmts, func(s *syntax.Stmt) bool { return s.Cmd == nil })
			return false
		case *syntax.ParamExp:
			plain = plain && plainVariable(n)
		default:
			plain = false
		}
		return plain
	})
	if !plain {
		return expanded, errUnknown
	}
	var refused error
	config := &expand.Config{
		Env: expand.FuncEnviron(func(name string) string { return sh.variables[name] }),
		CmdSubst: func(w io.Writer, c *syntax.CmdSubst) error {
			var output string
			output, sh.substituted, refused = sh.capture(c.Stmts)
			_, err := io.WriteString(w, output)
			return cmp.Or(refused, err)
		},
	}
	expanded, err = how(config, word)
	if err != nil {
		return expanded, cmp.Or(refused, errUnknown)
	}
	return expanded, nil
}

func plainVariable(p *syntax.ParamExp) bool {
	known := []syntax.ParExpOperator{
		syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.RemSmallSuffix,
		syntax.RemLargeSuffix, syntax.RemSmallPrefix, syntax.RemLargePrefix,
	}
	return p.Param != nil && p.Param.Value != "@" && p.Param.Value != "*" &&
		!p.Excl && !p.Width && p.Index == nil && p.Slice == nil && p.Repl == nil &&
		(p.Exp == nil || slices.Contains(known, p.Exp.Op))
}
