package check

// components numbers the started units so that two have the same number only if
// each waits for the other, directly or not. It is Tarjan's algorithm, and visits each wait once.
func (o *order) components() map[string]int {
	component, entered := map[string]int{}, map[string]int{}
	var open []string
	var visit func(name string) (earliest int)
	visit = func(name string) (earliest int) {
		number, depth := len(entered)+1, len(open)
		entered[name], earliest, open = number, number, append(open, name)
		for _, w := range o.waits[name] {
			switch {
			case !o.started[w.after] || component[w.after] != 0:
			case entered[w.after] == 0:
				earliest = min(earliest, visit(w.after))
			default:
				earliest = min(earliest, entered[w.after])
			}
		}
		if earliest == number {
			for _, member := range open[depth:] {
				component[member] = number
			}
			open = open[:depth]
		}
		return earliest
	}
	for name, started := range o.started {
		if started && entered[name] == 0 {
			visit(name)
		}
	}
	return component
}
