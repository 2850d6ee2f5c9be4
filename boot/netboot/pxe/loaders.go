// Package pxe runs the ProxyDHCP and TFTP servers, which give iPXE to a machine's firmware and then point iPXE at the
// HTTP server.
//
// This package is for imgforge's own commands, and may change in any release.
package pxe

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/internal/diag"
)

// Firmware is a kind of PXE client.
type Firmware struct {
	Name string
	// File is the name under which its iPXE is served.
	File string
	// Codes are its values of DHCP option 93 for PXE, and HTTPCode that for UEFI HTTP boot.
	Codes    []uint16
	HTTPCode uint16

	machine    uint16 // in a PE header; 0 for BIOS
	candidates []string
	signed     signedFiles
}

// signedFiles are what Secure Boot needs. The first two are named as in iPXE's release ipxeboot.tar.gz.
type signedFiles struct{ ipxe, ipxeShim, fedoraShim string }

// Firmwares are the supported kinds. The candidates are the file names that iPXE, Debian, Fedora and Arch use. Builds
// that use the firmware's network driver come first, as they work with any card.
var Firmwares = []Firmware{
	{
		Name: "BIOS", File: "undionly.kpxe", Codes: []uint16{biosCode},
		candidates: []string{"undionly.kpxe", "undionly.kkpxe", "ipxe.pxe", "bin/undionly.kpxe"},
	},
	{
		Name: "UEFI x86_64", File: "ipxe-x86_64.efi", Codes: []uint16{7, 9}, HTTPCode: 16, machine: 0x8664,
		candidates: []string{
			"snponly.efi", "ipxe-snponly-x86_64.efi", "x86_64/snponly.efi",
			"x86_64-efi/snponly.efi", "bin-x86_64-efi/snponly.efi",
			"ipxe-x86_64.efi", "ipxe-amd64.efi", "ipxe.efi", "x86_64/ipxe.efi", "x86_64-efi/ipxe.efi", "bin-x86_64-efi/ipxe.efi",
		},
		signed: signedFiles{"x86_64-sb/snponly.efi", "x86_64-sb/shimx64.efi", netboot.FedoraShimX64},
	},
	{
		Name: "UEFI arm64", File: "ipxe-arm64.efi", Codes: []uint16{11}, HTTPCode: 19, machine: 0xaa64,
		candidates: []string{
			"snponly.efi", "snponly-arm64.efi", "arm64/snponly.efi", "arm64-efi/snponly.efi", "bin-arm64-efi/snponly.efi",
			"ipxe-arm64.efi", "ipxe.efi", "arm64/ipxe.efi", "arm64-efi/ipxe.efi", "bin-arm64-efi/ipxe.efi",
		},
		signed: signedFiles{"arm64-sb/snponly.efi", "arm64-sb/shimaa64.efi", netboot.FedoraShimARM64},
	},
}

const biosCode = 0

// shimFile is the name under which iPXE's shim is served. That shim loads the file of its own name without "-shim".
func (f Firmware) shimFile() string { return strings.TrimSuffix(f.File, ".efi") + "-shim.efi" }

// hostFolders are where packages install iPXE.
var hostFolders = []string{"/usr/lib/ipxe", "/usr/share/ipxe"}

// Loaders are iPXE's programs and any shims, by the names under which they are served.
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
		if program := f.find(folders, f.candidates...); program != nil {
			loaders[f.File] = program
		}
		problems.Add(loaders.addSigned(f, folders)...)
		if loaders[f.File] == nil {
			problems.Add(diag.Warnf(diag.Pos{File: dir}, "no-ipxe",
				"there is no iPXE for %s, so such machines boot only if their firmware is iPXE", f.Name).
				WithHint("put %s in a folder with the others, and name it with --ipxe", f.File))
		}
	}
	if !slices.ContainsFunc(Firmwares, func(f Firmware) bool { return loaders[f.File] != nil }) {
		return nil, diag.List{diag.Errorf(diag.Pos{File: dir}, "no-ipxe", "cannot find iPXE's programs").WithHint("%s", hint)}
	}
	return loaders, problems
}

// addSigned adds what the folders have for Secure Boot. A signed iPXE replaces any other, as it also runs without Secure Boot.
func (l Loaders) addSigned(f Firmware, folders []string) diag.List {
	if f.signed == (signedFiles{}) {
		return nil
	}
	if shim := f.find(folders, f.signed.fedoraShim); shim != nil {
		l[f.signed.fedoraShim] = shim
	}
	ipxe, shim := f.find(folders, f.signed.ipxe), f.find(folders, f.signed.ipxeShim)
	if ipxe == nil || shim == nil {
		return nil
	}
	l[f.File], l[f.shimFile()] = ipxe, shim
	if l[f.signed.fedoraShim] != nil {
		return nil
	}
	const problem = "there is no %s, so under Secure Boot %s starts iPXE but no kernel"
	return diag.List{diag.Warnf(diag.Pos{File: folders[0]}, "no-shim", problem, f.signed.fedoraShim, f.Name).
		WithHint("copy it from /boot/efi/EFI of a Fedora machine, or from Fedora's shim package")}
}

func (f Firmware) find(folders []string, names ...string) []byte {
	for _, folder := range folders {
		for _, name := range names {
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

// runs reports whether a file is a program that the firmware can run. The check tells apart builds that have the same
// name, and keeps a link to some other file from being served.
func (f Firmware) runs(program []byte) bool {
	if f.machine == 0 {
		return bytes.Contains(program, []byte("PXE")) &&
			bytes.IndexByte(program, 0) >= 0 && !bytes.HasPrefix(program, []byte("MZ"))
	}
	if len(program) < 64 || !bytes.HasPrefix(program, []byte("MZ")) {
		return false
	}
	header := min(uint64(binary.LittleEndian.Uint32(program[60:])), uint64(len(program)))
	return bytes.HasPrefix(program[header:], binary.LittleEndian.AppendUint16([]byte("PE\x00\x00"), f.machine))
}

// First returns the name of the program that the firmware must start, or "" if there is none.
func (l Loaders) First(f Firmware) string {
	for _, name := range []string{f.shimFile(), f.File} {
		if l[name] != nil {
			return name
		}
	}
	return ""
}

// HasShim reports whether any firmware starts with iPXE's shim.
func (l Loaders) HasShim() bool {
	return slices.ContainsFunc(Firmwares, func(f Firmware) bool { return l[f.shimFile()] != nil })
}

// fileFor returns the name of the first program for a value of DHCP option 93.
func (l Loaders) fileFor(code uint16) (string, error) {
	i := slices.IndexFunc(Firmwares,
		func(f Firmware) bool { return slices.Contains(f.Codes, code) || code != biosCode && code == f.HTTPCode })
	if i < 0 {
		return "", fmt.Errorf("firmware of type %d is not supported", code)
	}
	if file := l.First(Firmwares[i]); file != "" {
		return file, nil
	}
	return "", fmt.Errorf("there is no iPXE for %s", Firmwares[i].Name)
}
