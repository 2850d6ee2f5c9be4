package rpm

import (
	"errors"
	"fmt"
	"strings"
)

// Operator joins the operands of a rich dependency.
type Operator string

// The operators. If and Unless have a third operand when there is an "else".
const (
	And     Operator = "and"
	Or      Operator = "or"
	If      Operator = "if"
	Unless  Operator = "unless"
	With    Operator = "with"
	Without Operator = "without"
)

// Expr is a parsed dependency: Dep alone, or an Operator with its Operands.
type Expr struct {
	Dep      Dep
	Operator Operator
	Operands []Expr
}

const maxNesting = 32

// Expr parses d if it is rich.
func (d Dep) Expr() (Expr, error) {
	if !d.Rich() {
		return Expr{Dep: d}, nil
	}
	p := richParser{rest: d.Name}
	e, err := p.operand(0)
	if err == nil && strings.TrimSpace(p.rest) != "" {
		err = errors.New("text follows the last bracket")
	}
	if err != nil {
		return Expr{}, fmt.Errorf("in the dependency %q, %w", d.Name, err)
	}
	return e, nil
}

func (e Expr) conditional() bool { return e.Operator == If || e.Operator == Unless }

type richParser struct{ rest string }

func (p *richParser) accept(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(strings.TrimLeft(p.rest, " \t"), prefix)
	return ok
}

// word reads up to a space, or to a bracket that the word did not open.
func (p *richParser) word() (word string) {
	depth := 0
	word, p.rest = span(strings.TrimLeft(p.rest, " \t"), func(c byte) bool {
		switch c {
		case '(':
			depth++
		case ')':
			depth--
		}
		return c != ' ' && c != '\t' && depth >= 0
	})
	return word
}

func (p *richParser) operand(depth int) (Expr, error) {
	if depth > maxNesting {
		return Expr{}, errors.New("brackets nest too deeply")
	}
	if !p.accept("(") {
		return p.simple()
	}
	var e Expr
	for {
		operand, err := p.operand(depth + 1)
		if err != nil {
			return e, err
		}
		e.Operands = append(e.Operands, operand)
		if p.accept(")") {
			if e.Operator == "" {
				return operand, nil
			}
			return e, nil
		}
		if err := e.extend(Operator(p.word())); err != nil {
			return e, err
		}
	}
}

// extend takes the word between two operands as the expression's operator, or checks that the word can continue the expression.
func (e *Expr) extend(word Operator) error {
	chains := word == And || word == Or || word == With
	switch {
	case word == "":
		return errors.New("a closing bracket is missing")
	case e.Operator == "" && (chains || word == If || word == Unless || word == Without):
		e.Operator = word
	case word == e.Operator && chains:
	case word == "else" && e.conditional() && len(e.Operands) == 2:
	default:
		return fmt.Errorf("%q is not an operator that can stand there", word)
	}
	return nil
}

func (p *richParser) simple() (Expr, error) {
	d := Dep{Name: p.word()}
	if d.Name == "" {
		return Expr{}, errors.New("a name is missing")
	}
	before := p.rest
	d.Op = ops[p.word()]
	if d.Op == 0 {
		p.rest = before
		return Expr{Dep: d}, nil
	}
	d.Version = p.word()
	if d.Version == "" {
		return Expr{}, errors.New("a version is missing")
	}
	return Expr{Dep: d}, nil
}
