// Package pxe brings firmware to iPXE and iPXE to the HTTP server, by ProxyDHCP and TFTP.
package pxe

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/internal/diag"
)

// Firmware is a kind of PXE client.
type Firmware struct {
	Name string
	// File is the name under which its iPXE is served.
	File string
	// Codes are its values of DHCP option 93.
	Codes []uint16

	machine    uint16 // in a PE header; 0 for BIOS
	candidates []string
}

// Firmwares are the supported kinds. Their candidates are iPXE's own names and
// those in Debian, Fedora and Arch. Builds that use the firmware's driver come
// first, as they work with any card.
var Firmwares = []Firmware{
	{"BIOS", "undionly.kpxe", []uint16{0}, 0, []string{"undionly.kpxe", "undionly.kkpxe", "ipxe.pxe", "bin/undionly.kpxe"}},
	{"UEFI x86_64", "ipxe-x86_64.efi", []uint16{7, 9}, 0x8664, []string{
		"snponly.efi", "ipxe-snponly-x86_64.efi", "x86_64-efi/snponly.efi", "bin-x86_64-efi/snponly.efi",
		"ipxe-x86_64.efi", "ipxe-amd64.efi", "ipxe.efi", "x86_64/ipxe.efi", "x86_64-efi/ipxe.efi", "bin-x86_64-efi/ipxe.efi",
	}},
	{"UEFI arm64", "ipxe-arm64.efi", []uint16{11}, 0xaa64, []string{
		"snponly.efi", "snponly-arm64.efi", "arm64-efi/snponly.efi", "bin-arm64-efi/snponly.efi",
		"ipxe-arm64.efi", "ipxe.efi", "arm64/ipxe.efi", "arm64-efi/ipxe.efi", "bin-arm64-efi/ipxe.efi",
	}},
}

// hostFolders are where packages install iPXE.
var hostFolders = []string{"/usr/lib/ipxe", "/usr/share/ipxe"}

// Loaders are iPXE's programs, by the names under which they are served.
type Loaders map[string][]byte

// FindLoaders reads iPXE from dir, or from the host's package if dir is empty. It
// warns of each firmware that has none, and fails if that is all of them.
func FindLoaders(dir string) (Loaders, diag.List) {
	folders, hint := hostFolders, "install your system's ipxe or ipxe-bootimgs package, or name a folder with --ipxe"
	if dir != "" {
		folders, hint = []string{dir}, "put undionly.kpxe, ipxe-x86_64.efi or ipxe-arm64.efi there"
	}
	loaders := Loaders{}
	var problems diag.List
	for _, f := range Firmwares {
		if program := f.find(folders); program != nil {
			loaders[f.File] = program
		} else {
			problems.Add(diag.Warnf(diag.Pos{File: dir}, "no-ipxe", "there is no iPXE for %s, so such machines boot only if their firmware is iPXE", f.Name).
				WithHint("put %s in a folder with the others, and name it with --ipxe", f.File))
		}
	}
	if len(loaders) == 0 {
		return nil, diag.List{diag.Errorf(diag.Pos{File: dir}, "no-ipxe", "cannot find iPXE's programs").WithHint("%s", hint)}
	}
	return loaders, problems
}

func (f Firmware) find(folders []string) []byte {
	for _, folder := range folders {
		for _, name := range f.candidates {
			path := filepath.Join(folder, name)
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 16<<20 {
				continue
			}
			if program, err := os.ReadFile(path); err == nil && f.runs(program) {
				return program
			}
		}
	}
	return nil
}

// runs reports whether a file is a program for the firmware. That tells apart
// builds of one name, and keeps a link to some other file from being served.
func (f Firmware) runs(program []byte) bool {
	if f.machine == 0 {
		return bytes.Contains(program, []byte("PXE")) && bytes.IndexByte(program, 0) >= 0 && !bytes.HasPrefix(program, []byte("MZ"))
	}
	if len(program) < 64 || !bytes.HasPrefix(program, []byte("MZ")) {
		return false
	}
	header := min(uint64(binary.LittleEndian.Uint32(program[60:])), uint64(len(program)))
	return bytes.HasPrefix(program[header:], binary.LittleEndian.AppendUint16([]byte("PE\x00\x00"), f.machine))
}

// fileFor returns the name of the loader for a value of DHCP option 93.
func (l Loaders) fileFor(code uint16) (string, error) {
	for _, f := range Firmwares {
		for _, known := range f.Codes {
			if known == code && l[f.File] != nil {
				return f.File, nil
			} else if known == code {
				return "", fmt.Errorf("there is no iPXE for %s", f.Name)
			}
		}
	}
	return "", fmt.Errorf("firmware of type %d is not supported", code)
}
