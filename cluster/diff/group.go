package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/profiles"
)

// group is a value and the nodes that have it.
type group[T any] struct {
	value T
	nodes []*Node
}

// groups collects values by a key, in the order in which the keys first appear. The first value of a key stands for all.
type groups[T any] struct {
	all   []*group[T]
	byKey map[string]*group[T]
}

func (g *groups[T]) add(key string, value T, nodes ...*Node) *group[T] {
	if g.byKey == nil {
		g.byKey = map[string]*group[T]{}
	}
	found := g.byKey[key]
	if found == nil {
		found = &group[T]{value: value}
		g.byKey[key], g.all = found, append(g.all, found)
	}
	found.nodes = append(found.nodes, nodes...)
	return found
}

// sharedChange is a change whose summary is the same on several nodes. Its lines may differ among them.
type sharedChange struct {
	Change
	hunks groups[string]
}

// Describe returns how nodes differ, and says each thing once. The changes that the same nodes have form a block under those
// nodes' names, and the blocks with the most nodes come first.
func Describe(nodes []Node, withLines bool) string {
	var changes groups[*sharedChange]
	byAction := map[Action][]*Node{}
	for i := range nodes {
		n := &nodes[i]
		byAction[n.Action] = append(byAction[n.Action], n)
		seen := map[string]int{} // two changes of a node have the same summary if their names are hidden
		for _, c := range n.Changes {
			summary := c.Summary()
			seen[summary]++
			shared := changes.add(fmt.Sprint(seen[summary], " ", summary), &sharedChange{Change: c}, n).value
			if withLines {
				shared.hunks.add(c.Diff, c.Diff, n)
			}
		}
	}
	var out strings.Builder
	writeBlocks(&out, changes.all)
	if added := byAction[Added]; added != nil {
		fmt.Fprintf(&out, "%s: added, to be installed\n", nameNodes(added))
	}
	if removed := byAction[Removed]; removed != nil {
		fmt.Fprintf(&out, "%s: removed from the project\n", nameNodes(removed))
	}
	return out.String()
}

func writeBlocks(out *strings.Builder, changes []*group[*sharedChange]) {
	var blocks groups[[]*sharedChange]
	for _, c := range changes {
		block := blocks.add(strings.Join(namesOf(c.nodes), "\x00"), nil)
		block.nodes, block.value = c.nodes, append(block.value, c.value)
	}
	slices.SortStableFunc(blocks.all, func(a, b *group[[]*sharedChange]) int { return cmp.Compare(len(b.nodes), len(a.nodes)) })
	printed := map[*Node]bool{}
	for _, block := range blocks.all {
		noun := "more change"
		for _, n := range block.nodes {
			if !printed[n] {
				noun, printed[n] = "change", true
			}
		}
		fmt.Fprintf(out, "%s: %s\n", nameNodes(block.nodes),
			headline(lists.Map(block.value, func(c *sharedChange) Change { return c.Change }), noun))
		for _, c := range block.value {
			out.WriteString("  " + c.Summary() + "\n")
			writeVariants(out, c.hunks.all)
		}
	}
}

// writeVariants prints the different hunks that nodes have for one change. Those that make the same edit are printed once.
func writeVariants(out *strings.Builder, variants []*group[string]) {
	if len(variants) == 1 {
		writeHunks(out, variants[0].value)
		return
	}
	var edits groups[*group[string]]
	for _, v := range variants {
		edits.add(editOf(v), v, v.nodes...)
	}
	for _, edit := range edits.all {
		shown := edit.value
		caption := "on " + nameNodes(shown.nodes)
		if alike := edit.nodes[len(shown.nodes):]; len(alike) > 0 {
			caption += ", and likewise on " + nameNodes(alike)
		}
		out.WriteString("    " + caption + ":\n")
		writeHunks(out, cmp.Or(shown.value, "(no line that can be shown)\n"))
	}
}

// editOf returns the removed and added lines of hunks. If only one node has them, its name and addresses are left out.
func editOf(hunks *group[string]) string {
	var lines strings.Builder
	for line := range strings.Lines(hunks.value) {
		if line[0] != ' ' && line[0] != '@' {
			lines.WriteString(line)
		}
	}
	edit, n := lines.String(), hunks.nodes[0]
	if len(hunks.nodes) > 1 || n.listed == nil {
		return edit
	}
	for i, address := range n.listed.Addresses {
		edit = replaceWord(edit, address.Addr().String(), fmt.Sprint("\x00address ", i, "\x00"))
	}
	return replaceWord(edit, n.Name, "\x00name\x00")
}

// replaceWord replaces word wherever no letter or digit touches it.
func replaceWord(text, word, replacement string) string {
	isLetterOrDigit := func(i int) bool {
		return i >= 0 && i < len(text) && unicode.In(rune(text[i]), unicode.Letter, unicode.Digit)
	}
	var out strings.Builder
	for i := 0; i < len(text); {
		if strings.HasPrefix(text[i:], word) && !isLetterOrDigit(i-1) && !isLetterOrDigit(i+len(word)) {
			out.WriteString(replacement)
			i += len(word)
		} else {
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}

func namesOf(nodes []*Node) []string { return lists.Map(nodes, func(n *Node) string { return n.Name }) }

// longestList is how many names or ranges are listed before roles stand in for them.
const longestList = 6

// nameNodes names nodes briefly, and leaves none out.
func nameNodes(nodes []*Node) string {
	items := lists.Ranges(namesOf(nodes))
	if len(items) > longestList {
		items = byRole(nodes)
	}
	text := diag.Printable(strings.Join(items, ", "))
	if len(nodes) > longestList {
		text += fmt.Sprintf(" (%d nodes)", len(nodes))
	}
	return text
}

// byRole names the roles of which nodes has every node, and then the remaining nodes.
func byRole(nodes []*Node) (items []string) {
	var roles groups[*profiles.Role]
	var rest []string
	for _, n := range nodes {
		if n.listed == nil {
			rest = append(rest, n.Name)
		} else {
			roles.add(n.listed.Role.Name, n.listed.Role, n)
		}
	}
	for _, role := range roles.all {
		if len(role.nodes) > 1 && len(role.nodes) == len(role.value.Nodes) {
			items = append(items, "every "+role.value.Name)
		} else {
			rest = append(rest, namesOf(role.nodes)...)
		}
	}
	return append(items, lists.Ranges(rest)...)
}
