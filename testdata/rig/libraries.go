package rig

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// libraryDir is where Debian keeps shared libraries.
const libraryDir = "usr/lib/x86_64-linux-gnu"

// addLibraries adds to found every library that a program loads, by soname,
// taking each from the first root that has it. A script loads none.
func addLibraries(found map[string]string, program string, roots ...string) error {
	file, err := elf.Open(program)
	if _, notELF := errors.AsType[*elf.FormatError](err); notELF {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if len(file.Sections) > 0 {
		file.Sections[0].Type = elf.SHT_NULL // as it must be, but is not in conda-forge's programs
	}
	names, err := file.ImportedLibraries()
	if err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	for _, name := range names {
		if found[name] != "" {
			continue
		}
		found[name] = findIn(roots, filepath.Join(libraryDir, name))
		if found[name] == "" {
			return fmt.Errorf("%s needs %s, which the rig does not have", program, name)
		}
		if err := addLibraries(found, found[name], roots...); err != nil {
			return err
		}
	}
	return nil
}

// findIn returns name's path in the first folder that has it, or "".
func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return ""
}
