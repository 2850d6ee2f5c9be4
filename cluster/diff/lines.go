package diff

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/imgforge/imgforge/render/nodestate"
	"github.com/imgforge/imgforge/render/redact"
)

// textChange is the key under which the hunks of a change are cached. It holds all that they depend on.
type textChange [2]itemText

type itemText struct {
	kind         nodestate.Kind
	name, digest string
	mode         int
	// described is the text of an entry, whose digest may leave some of it out.
	described string
}

func textOf(i nodestate.Item) itemText {
	text := itemText{kind: i.Kind, name: i.Name, digest: i.Digest, mode: i.Mode}
	if i.Entry != nil {
		text.described = i.Text
	}
	return text
}

type hunks struct {
	text   string
	secret bool
}

// lines returns the hunks of a unified diff without their secrets, and whether one of those has changed.
func (cm *Comparer) lines(old, now nodestate.Item) (text string, secret bool) {
	// If a file is private on either side, its text is hidden on both.
	if old.Kind == now.Kind {
		old.Mode &= now.Mode
		now.Mode = old.Mode
	}
	key := textChange{textOf(old), textOf(now)}
	h, known := cm.texts[key]
	if !known {
		h = cm.compare(cm.tagged.Item(old), cm.tagged.Item(now))
		cm.texts[key] = h
	}
	return h.text, h.secret
}

// compare returns the hunks between two texts whose secrets have been replaced by tags, as by Redactor.Tagged.
func (cm *Comparer) compare(from, to string) (h hunks) {
	if from == to || isAllHidden(from) && isAllHidden(to) {
		return hunks{secret: from != ""}
	}
	const fileNames = 2 // the lines before the first hunk
	lines := strings.Split(strings.TrimSuffix(udiff.Unified("", "", from, to), "\n"), "\n")[fileNames:]
	var out strings.Builder
	for len(lines) > 0 {
		length := 0
		for length < len(lines) && !strings.HasPrefix(lines[length], " ") && !strings.HasPrefix(lines[length], "@") {
			length++
		}
		if length == 0 {
			out.WriteString(redact.Untag(lines[0]) + "\n")
			length = 1
		} else if cm.writeEdit(&out, lines[:length]) {
			h.secret = true
		}
		lines = lines[length:]
	}
	h.text = out.String()
	return h
}

func isAllHidden(text string) bool {
	return strings.HasPrefix(text, "(hidden") && redact.Untag(text) == redact.Hidden+"\n"
}

// writeEdit writes a run of removed and added lines, and reports whether it changes a hidden value.
func (cm *Comparer) writeEdit(out *strings.Builder, edit []string) (secret bool) {
	bySign := map[byte][]string{} // a backslash is the sign of "No newline at end of file"
	for _, line := range edit {
		bySign[line[0]] = append(bySign[line[0]], line[1:])
	}
	secret = cm.tagged.UntagEdit(bySign['-'], bySign['+'])
	for _, line := range edit {
		sign := line[0]
		out.WriteString(line[:1] + bySign[sign][0] + "\n")
		bySign[sign] = bySign[sign][1:]
	}
	return secret
}
