package diff

import (
	"crypto/sha256"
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
func Headline(changes []Change) string { return headline(changes, "change") }

func headline(changes []Change, noun string) string {
	takes := map[Cost]string{Nothing: "nothing", Restart: "a restart of services",
		Reboot: "a reboot", Reinstall: "a reinstall"}[Total(changes)]
	if len(changes) == 1 {
		return fmt.Sprintf("1 %s, which takes %s", noun, takes)
	}
	return fmt.Sprintf("%d %ss, which take %s", len(changes), noun, takes)
}

// Printer prints nodes one after another, and refers to an earlier node rather than repeat it. The zero value is ready for use.
type Printer struct {
	// These have the first node with certain hunks, and with a certain list of changes.
	hunks map[[2]string]string
	lists map[[sha256.Size]byte]string
}

// Changes returns a node's changes as they are printed under its name.
func (p *Printer) Changes(node string, changes []Change, withLines bool) string {
	if len(changes) == 0 {
		return ""
	} else if p.hunks == nil {
		p.hunks, p.lists = map[[2]string]string{}, map[[sha256.Size]byte]string{}
	}
	list := digestOf(changes)
	if first, shown := p.lists[list]; shown && first != node {
		return "  the same as on " + diag.Printable(first) + "\n"
	}
	p.lists[list] = node
	var out strings.Builder
	for _, c := range changes {
		out.WriteString("  " + c.Summary() + "\n")
		key := [2]string{c.Name, c.Diff}
		if !withLines || c.Diff == "" {
			continue
		} else if first, shown := p.hunks[key]; shown {
			out.WriteString("      as on " + diag.Printable(first) + "\n")
			continue
		}
		p.hunks[key] = node
		writeHunks(&out, c.Diff)
	}
	return out.String()
}

// digestOf identifies what is printed of changes.
func digestOf(changes []Change) [sha256.Size]byte {
	sum := sha256.New()
	for _, c := range changes {
		fmt.Fprintf(sum, "%s\n%d\n%s", c.Summary(), len(c.Diff), c.Diff)
	}
	return [sha256.Size]byte(sum.Sum(nil))
}

func writeHunks(out *strings.Builder, hunks string) {
	for line := range strings.Lines(hunks) {
		out.WriteString("      " + diag.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")) + "\n")
	}
}
