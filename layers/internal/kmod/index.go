package kmod

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// index holds the modules of one kernel. If an alias matches several modules, modprobe loads the earlier one first.
type index struct {
	modules []*Module
	byName  map[string]*Module
}

// Index returns the files that modprobe and udev read, by name, for the base's modules
// and the added ones. read returns a file of the base's kernel folder. An added module
// replaces the base's of the same name.
func Index(read func(name string) ([]byte, error), added []*Module) (map[string][]byte, error) {
	lines := map[string][]string{}
	for _, name := range []string{"dep", "alias", "symbols", "softdep", "weakdep", "order"} {
		data, err := read("modules." + name)
		if err != nil && (name == "dep" || !errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("the base's index of modules cannot be read: %w", err)
		}
		lines[name] = strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	}
	x := parseIndex(lines)
	if err := x.add(added); err != nil {
		return nil, err
	}
	x.sort(lines["order"])
	return x.files()
}

func parseIndex(lines map[string][]string) *index {
	x := &index{byName: map[string]*Module{}}
	for _, line := range lines["dep"] {
		file, needs, _ := strings.Cut(line, ":")
		m := &Module{Path: file}
		for need := range strings.FieldsSeq(needs) {
			m.needs = append(m.needs, moduleName(need))
		}
		x.modules, x.byName[moduleName(file)] = append(x.modules, m), m
	}
	// These lines are "alias PATTERN MODULE", and a pattern may have spaces.
	for _, line := range slices.Concat(lines["alias"], lines["symbols"]) {
		rest, isAlias := strings.CutPrefix(line, "alias ")
		space := strings.LastIndexByte(rest, ' ')
		m := x.byName[rest[space+1:]]
		if !isAlias || space < 0 || m == nil {
			continue
		}
		if symbol, ok := strings.CutPrefix(rest[:space], "symbol:"); ok {
			m.exports = append(m.exports, symbol)
		} else {
			m.aliases = append(m.aliases, rest[:space])
		}
	}
	for _, line := range slices.Concat(lines["softdep"], lines["weakdep"]) {
		switch f := strings.SplitN(line, " ", 3); {
		case len(f) < 3 || x.byName[f[1]] == nil:
		case f[0] == "softdep":
			x.byName[f[1]].softDeps = append(x.byName[f[1]].softDeps, f[2])
		case f[0] == "weakdep":
			x.byName[f[1]].weakDeps = append(x.byName[f[1]].weakDeps, f[2])
		}
	}
	return x
}

// add puts modules in the index, and finds which modules export the symbols that they use. Of
// two added modules with one name, the one in updates/ wins, as with depmod.
func (x *index) add(added []*Module) error {
	isUpdate := func(m *Module) bool { return strings.HasPrefix(m.Path, "updates/") }
	for _, m := range added {
		name := moduleName(m.Path)
		switch old := x.byName[name]; {
		case old == nil || old.Release == "" || isUpdate(m) && !isUpdate(old):
			x.modules = append(slices.DeleteFunc(x.modules, func(other *Module) bool { return other == old }), m)
			x.byName[name] = m
		case old.Path == m.Path: // two layers share the file
		case isUpdate(m) == isUpdate(old):
			return fmt.Errorf("%s and %s are both the module %s", old.Path, m.Path, name)
		}
	}
	exporters := x.exporters()
	for _, m := range added {
		m.needs = nil
		for _, symbol := range m.imports {
			if from := exporters[symbol]; from != nil && from != m && !slices.Contains(m.needs, moduleName(from.Path)) {
				m.needs = append(m.needs, moduleName(from.Path))
			}
		}
	}
	return nil
}

// exporters maps each symbol to the last module that exports it.
func (x *index) exporters() map[string]*Module {
	exporters := map[string]*Module{}
	for _, m := range x.modules {
		for _, symbol := range m.exports {
			exporters[symbol] = m
		}
	}
	return exporters
}

// sort puts the modules that modules.order lists first, and in that order.
func (x *index) sort(order []string) {
	ranks := map[string]int{}
	for i, file := range order {
		ranks[file] = i - len(order)
	}
	rank := func(m *Module) int {
		stem, _, _ := strings.Cut(m.Path, ".ko")
		return ranks[stem+".ko"]
	}
	slices.SortStableFunc(x.modules, func(a, b *Module) int { return cmp.Compare(rank(a), rank(b)) })
}

// dependencies returns a module's line in modules.dep. It lists all that the module
// needs, directly or not, and modprobe loads those from the last to the first.
func (x *index) dependencies(m *Module) (string, error) {
	var loadOrder []string
	finished := map[*Module]bool{}
	var visit func(m *Module) error
	visit = func(m *Module) error {
		if done, seen := finished[m]; done {
			return nil
		} else if seen {
			return fmt.Errorf("%s depends on itself, through other modules", m.Path)
		}
		finished[m] = false
		for _, name := range slices.Backward(m.needs) {
			if x.byName[name] == nil {
				return fmt.Errorf("the base's modules.dep says that %s needs %s, but does not list that", m.Path, name)
			}
			if err := visit(x.byName[name]); err != nil {
				return err
			}
		}
		finished[m], loadOrder = true, append(loadOrder, m.Path)
		return nil
	}
	if err := visit(m); err != nil {
		return "", err
	}
	slices.Reverse(loadOrder)
	loadOrder[0] += ":"
	return strings.Join(loadOrder, " "), nil
}

// files returns depmod's text files and binary indexes, by name.
func (x *index) files() (map[string][]byte, error) {
	files := map[string][]byte{}
	addLine := func(name string, words ...string) {
		files[name] = append(files[name], strings.Join(words, " ")+"\n"...)
	}
	for _, name := range []string{"modules.alias", "modules.symbols", "modules.softdep", "modules.weakdep", "modules.devname"} {
		addLine(name, "# Written by imgforge, in place of depmod.")
	}
	var deps, aliases, symbols []record
	exporters := x.exporters()
	for rank, m := range x.modules {
		name := moduleName(m.Path)
		line, err := x.dependencies(m)
		if err != nil {
			return nil, err
		}
		addLine("modules.dep", line)
		deps = append(deps, record{name, line, rank})
		for _, alias := range m.aliases {
			addLine("modules.alias", "alias", alias, name)
			if key, ok := aliasKey(alias); ok {
				aliases = append(aliases, record{key, name, rank})
			}
		}
		for _, symbol := range slices.Compact(slices.Sorted(slices.Values(m.exports))) {
			if exporters[symbol] == m {
				addLine("modules.symbols", "alias", "symbol:"+symbol, name)
				symbols = append(symbols, record{"symbol:" + symbol, name, rank})
			}
		}
		for _, dep := range m.softDeps {
			addLine("modules.softdep", "softdep", name, dep)
		}
		for _, dep := range m.weakDeps {
			addLine("modules.weakdep", "weakdep", name, dep)
		}
		if device, ok := m.device(); ok {
			addLine("modules.devname", name, device)
		}
	}
	files["modules.dep.bin"] = encodeTrie(deps)
	files["modules.alias.bin"] = encodeTrie(aliases)
	files["modules.symbols.bin"] = encodeTrie(symbols)
	return files, nil
}

// aliasKey spells an alias as modprobe looks it up: dashes become underscores, except inside
// brackets. Like depmod, it rejects an alias whose brackets do not match.
func aliasKey(alias string) (string, bool) {
	key, inBrackets := []byte(alias), false
	for i, c := range key {
		switch {
		case c == ']' && !inBrackets:
			return "", false
		case c == '[' || c == ']':
			inBrackets = c == '['
		case c == '-' && !inBrackets:
			key[i] = '_'
		}
	}
	return string(key), !inBrackets
}

// device returns the module's entry in modules.devname, such as "fuse c10:229". Opening that device loads the module.
func (m *Module) device() (string, bool) {
	var name, numbers string
	for _, alias := range m.aliases {
		if rest, ok := strings.CutPrefix(alias, "devname:"); ok {
			name = rest
		} else if kind, rest, ok := strings.Cut(alias, "-major-"); ok && (kind == "char" || kind == "block") {
			var major, minor uint
			if _, err := fmt.Sscanf(rest, "%d-%d", &major, &minor); err == nil {
				numbers = fmt.Sprintf("%c%d:%d", kind[0], major, minor)
			}
		}
		if name != "" && numbers != "" {
			return name + " " + numbers, true
		}
	}
	return "", false
}
