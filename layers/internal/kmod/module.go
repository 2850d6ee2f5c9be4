package kmod

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxSection bounds the sections that are read into memory.
const maxSection = 64 << 20

// Module is what an index holds of one module.
type Module struct {
	Path    string // inside the kernel's folder
	Release string // of the kernel that it was built for; known only of an added module

	aliases, softDeps, weakDeps []string
	exports, imports            []string // symbols
	needs                       []string // modules, by name
}

// ReadModule reads a module that is not compressed.
func ReadModule(path string, r io.ReaderAt) (*Module, error) {
	f, err := elf.NewFile(r)
	if err != nil {
		return nil, errors.New("it is not an ELF file")
	}
	m := &Module{Path: path}
	info, err := sectionStrings(f, ".modinfo")
	if err != nil {
		return nil, err
	}
	for _, field := range info {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "vermagic":
			m.Release, _, _ = strings.Cut(value, " ")
		case "alias":
			m.aliases = append(m.aliases, value)
		case "softdep":
			m.softDeps = append(m.softDeps, value)
		case "weakdep":
			m.weakDeps = append(m.weakDeps, value)
		}
	}
	if m.Release == "" {
		return nil, errors.New("it does not say which kernel it was built for")
	}
	symbols, err := f.Symbols()
	if err != nil {
		return nil, fmt.Errorf("its symbols cannot be read: %w", err)
	}
	for _, s := range symbols {
		if s.Section == elf.SHN_UNDEF {
			m.imports = append(m.imports, s.Name)
		} else if name, ok := strings.CutPrefix(s.Name, "__crc_"); ok {
			m.exports = append(m.exports, name)
		}
	}
	if m.exports == nil { // only a kernel with CONFIG_MODVERSIONS gives symbols a checksum
		if m.exports, err = sectionStrings(f, "__ksymtab_strings"); err != nil {
			return nil, err
		}
	}
	return m, m.checkText()
}

func sectionStrings(f *elf.File, name string) ([]string, error) {
	section := f.Section(name)
	if section == nil {
		return nil, nil
	}
	if section.Size > maxSection {
		return nil, fmt.Errorf("its section %s is too large", name)
	}
	data, err := section.Data()
	if err != nil {
		return nil, fmt.Errorf("its section %s cannot be read: %w", name, err)
	}
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 }), nil
}

// checkText refuses a module that the index cannot describe. The index's files are lines of ASCII, split at spaces and colons.
func (m *Module) checkText() error {
	if strings.ContainsAny(m.Path, " :") {
		return errors.New("its path has a space or a colon")
	}
	for _, list := range [][]string{{m.Path}, m.aliases, m.softDeps, m.weakDeps, m.exports} {
		for _, text := range list {
			if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r > '~' }) {
				return fmt.Errorf("%q is not printable ASCII", text)
			}
		}
	}
	return nil
}
