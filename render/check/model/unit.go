package model

import (
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/ignition"
)

// Unit is a system unit that the config or a layer defines, changes or enables.
type Unit struct {
	Name string
	// File is nil for a unit of the OS or of a package, and for one that does not exist.
	File    *File
	Dropins []*File // in the order in which they apply
	// Settings are those of File and then of Dropins.
	Settings []Setting
	Entry    *ignition.Entry // in `systemd.units`, if it is there
	WantedBy []Want          // those of the node's Wants that are for this unit
	Pos      diag.Pos
	// Quadlet is set if File is a Podman file, from which a generator makes the unit.
	Quadlet bool
	Masked  bool
	// Enabled is set if the config asks for that. Starts is set if, in the end,
	// something starts the unit.
	Enabled, Starts bool
	BuiltIn         bool // the user wrote no part of it
}

// Type returns the name's suffix, such as "service".
func (u *Unit) Type() string { return strings.TrimPrefix(path.Ext(u.Name), ".") }

// IsTemplate reports whether the name lacks its instance.
func (u *Unit) IsTemplate() bool { return strings.Contains(u.Name, "@.") }

// IsFullyKnown reports whether Settings has all of the unit's settings. It does not for a unit of the OS, a Quadlet, or a
// unit with a file that Ignition fetches.
func (u *Unit) IsFullyKnown() bool {
	return u.File != nil && u.File.Known && !u.Quadlet && !slices.ContainsFunc(u.Dropins, func(f *File) bool { return !f.Known })
}

// Last returns the last assignment to a setting that has one value, and whether that assignment is not empty.
func (u *Unit) Last(section, key string) (Setting, bool) {
	for _, s := range slices.Backward(u.Settings) {
		if s.Key == key && s.Section == section {
			return s, s.Value != ""
		}
	}
	return Setting{}, false
}

// Value returns the value of Last, or "".
func (u *Unit) Value(section, key string) string {
	s, _ := u.Last(section, key)
	return s.Value
}

// List returns the assignments of a list that follow the last empty one.
func (u *Unit) List(section, key string) (list []Setting) {
	for _, s := range u.Settings {
		if s.Key != key || s.Section != section {
			continue
		}
		list = append(list, s)
		if s.Value == "" {
			list = nil
		}
	}
	return list
}

// Names returns the words of a setting such as After=, from all of its assignments. An empty assignment resets the list
// only in [Install].
func (u *Unit) Names(section, key string) (names []Word) {
	for _, s := range u.Settings {
		if s.Key == key && s.Section == section {
			if s.Value == "" && section == "Install" {
				names = nil
			}
			for name := range strings.FieldsSeq(s.Value) {
				names = append(names, u.ExpandSpecifiers(Word{Text: name, Pos: s.posAt(strings.Index(s.Value, name))}))
			}
		}
	}
	return names
}

// IsTrue reports whether systemd reads a value as yes.
func IsTrue(value string) bool {
	return slices.Contains([]string{"1", "yes", "y", "true", "t", "on"}, strings.ToLower(value))
}

// ExpandSpecifiers replaces systemd's % specifiers in a word. It marks the word Unknown if only the booted node knows one
// of them.
func (u *Unit) ExpandSpecifiers(w Word) Word {
	if !strings.Contains(w.Text, "%") {
		return w
	}
	stem := strings.TrimSuffix(u.Name, path.Ext(u.Name))
	prefix, instance, _ := strings.Cut(stem, "@")
	known := map[byte]string{'%': "%", 'E': "/etc", 't': "/run", 'S': "/var/lib", 'C': "/var/cache", 'L': "/var/log", 'p': prefix}
	if !u.IsTemplate() {
		known['n'], known['N'], known['i'] = u.Name, stem, instance
	}
	var text strings.Builder
	for i := 0; i < len(w.Text); i++ {
		if w.Text[i] != '%' || i+1 == len(w.Text) {
			text.WriteByte(w.Text[i])
			continue
		}
		i++
		value, ok := known[w.Text[i]]
		if !ok {
			value, w.Unknown = w.Text[i-1:i+1], true
		}
		text.WriteString(value)
	}
	w.Text = text.String()
	return w
}

// Command is one command line of a unit.
type Command struct {
	Setting
	Prefix string // of the characters @-:+!|
	Words  []Word // the program first, with specifiers replaced and variables left
}

// MayFail reports whether systemd ignores the command's failure.
func (c Command) MayFail() bool { return strings.Contains(c.Prefix, "-") }

// Commands returns the command lines that count for a key such as ExecStart.
func (u *Unit) Commands(key string) (commands []Command) {
	section := "Service"
	if u.Type() == "socket" {
		section = "Socket"
	}
	for _, s := range u.List(section, key) {
		words, _ := s.Words()
		for len(words) > 0 {
			end := slices.IndexFunc(words, func(w Word) bool { return w.Text == ";" })
			if end < 0 {
				end = len(words)
			}
			if end > 0 {
				commands = append(commands, u.command(s, words[:end]))
			}
			words = words[min(end+1, len(words)):]
		}
	}
	return commands
}

func (u *Unit) command(s Setting, words []Word) Command {
	program := strings.TrimLeft(words[0].Text, "@-:+!|")
	c := Command{Setting: s, Prefix: strings.TrimSuffix(words[0].Text, program)}
	words[0].Text = program
	for i, w := range words {
		// with the prefix @, the second word is the process's name and no argument
		if i != 1 || !strings.Contains(c.Prefix, "@") {
			c.Words = append(c.Words, u.ExpandSpecifiers(w))
		}
	}
	return c
}
