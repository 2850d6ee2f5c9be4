package diff

import (
	"fmt"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// Summary is the change in one line.
func (c Change) Summary() string {
	line := map[Action]string{Added: "+", Removed: "-", Changed: "~"}[c.Action] + " " + c.Kind + " " + c.Name
	switch {
	case c.From != "" && c.To != "":
		line += " (" + c.From + " -> " + c.To + ")"
	case c.From+c.To != "":
		line += " (" + c.From + c.To + ")"
	}
	if c.Secret {
		line += " (a hidden value)"
	}
	line += ": " + string(c.Cost)
	if len(c.Restarts) > 0 {
		line += " " + strings.Join(c.Restarts, ", ")
	}
	if c.Note != "" {
		line += "; " + c.Note
	}
	return diag.Printable(line)
}

// Headline counts a node's changes, and says what they take together.
func Headline(changes []Change) string {
	takes := map[Cost]string{Nothing: "nothing", Restart: "a restart of services",
		Reboot: "a reboot", Reinstall: "a reinstall"}[Total(changes)]
	if len(changes) == 1 {
		return "1 change, which takes " + takes
	}
	return fmt.Sprintf("%d changes, which take %s", len(changes), takes)
}

// Printer prints the lines of a change only for the first node that has it. The zero value is ready for use.
type Printer struct{ shown map[[2]string]string }

// Changes returns a node's changes as they are printed under its name.
func (p *Printer) Changes(node string, changes []Change, withLines bool) string {
	if p.shown == nil {
		p.shown = map[[2]string]string{}
	}
	var out strings.Builder
	for _, c := range changes {
		out.WriteString("  " + c.Summary() + "\n")
		key := [2]string{c.Name, c.Diff}
		if !withLines || c.Diff == "" {
			continue
		} else if first, shown := p.shown[key]; shown {
			out.WriteString("      as on " + diag.Printable(first) + "\n")
			continue
		}
		p.shown[key] = node
		for line := range strings.Lines(c.Diff) {
			out.WriteString("      " + diag.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")) + "\n")
		}
	}
	return out.String()
}
