package rpm

// String writes a parsed dependency out again, so that tests can compare it with text.
func (e Expr) String() string {
	if e.Operator == "" {
		return e.Dep.String()
	}
	s := "(" + e.Operands[0].String()
	for i, operand := range e.Operands[1:] {
		word := string(e.Operator)
		if i == 1 && e.conditional() {
			word = "else"
		}
		s += " " + word + " " + operand.String()
	}
	return s + ")"
}
