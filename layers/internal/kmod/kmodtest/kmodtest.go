// Package kmodtest makes kernel modules for tests. They have all that depmod and modprobe read, and no code.
package kmodtest

import (
	"debug/elf"
	"encoding/binary"
	"strings"
)

// Module describes a module to make.
type Module struct {
	Release          string
	Info             []string // such as "alias=fs-x" and "softdep=pre: y"
	Exports, Imports []string
}

// Bytes returns the module as an ELF object for x86-64.
func (m Module) Bytes() []byte {
	join := func(list ...string) []byte { return []byte(strings.Join(list, "\x00") + "\x00") }
	pack := func(out []byte, value any) []byte {
		out, _ = binary.Append(out, binary.LittleEndian, value) // every value here has a fixed size
		return out
	}
	symbols, symbolNames := pack(nil, elf.Sym64{}), join("")
	for _, name := range m.Imports {
		symbols = pack(symbols, elf.Sym64{Name: uint32(len(symbolNames)), Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_NOTYPE)})
		symbolNames = append(symbolNames, join(name)...)
	}
	sections := []struct {
		name string
		elf.Section64
		data []byte
	}{
		{".shstrtab", elf.Section64{Type: uint32(elf.SHT_STRTAB)}, nil},
		{".strtab", elf.Section64{Type: uint32(elf.SHT_STRTAB)}, symbolNames},
		{".symtab", elf.Section64{Type: uint32(elf.SHT_SYMTAB), Link: 2, Info: 1, Entsize: elf.Sym64Size}, symbols},
		{".modinfo", elf.Section64{Type: uint32(elf.SHT_PROGBITS)},
			join(append([]string{"vermagic=" + m.Release + " SMP mod_unload "}, m.Info...)...)},
		{"__ksymtab_strings", elf.Section64{Type: uint32(elf.SHT_PROGBITS)}, join(m.Exports...)},
	}
	names := join("")
	for i := range sections {
		sections[i].Name, names = uint32(len(names)), append(names, join(sections[i].name)...)
	}
	sections[0].data = names

	const headerSize, sectionSize = 64, 64
	out := pack(nil, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_REL), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
		Shoff: headerSize, Ehsize: headerSize, Shentsize: sectionSize, Shnum: uint16(len(sections) + 1), Shstrndx: 1,
	})
	out = pack(out, elf.Section64{})
	var contents []byte
	for _, s := range sections {
		s.Off, s.Size = uint64(headerSize+sectionSize*(len(sections)+1)+len(contents)), uint64(len(s.data))
		out, contents = pack(out, s.Section64), append(contents, s.data...)
	}
	return append(out, contents...)
}
