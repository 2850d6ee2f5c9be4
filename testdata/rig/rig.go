// Package rig builds and serves a stand-in for Fedora CoreOS, so that boot
// tests need no Fedora server. docs/testing.md says what it keeps of the real thing.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const arch = "x86_64"

// Rig is a built rig. Its files are shared, and must not be changed.
type Rig struct {
	// The stock live system.
	Kernel, Initramfs, Rootfs, ISO string
	// The stock disks, never booted: a raw one for the platform metal, and a qcow2 for qemu.
	MetalDisk, QEMUDisk string
	// BaseImage is an OCI layout that holds the OS as an ostree native container.
	BaseImage string
	// Installer is coreos-installer, which also runs on the host.
	Installer string
	// Ignition is the program of the initramfs, which also runs on the host.
	Ignition string
	// Modules has a folder with all the kernel's modules, of which the OS keeps only some.
	Modules string

	places places
	server *server // the one that Serve started last
}

// Open returns the rig that was built from this checkout's recipes.
func Open() (*Rig, error) {
	p, err := locate()
	if err != nil {
		return nil, err
	}
	if err := p.checkBuilt(stages, "rig"); err != nil {
		return nil, err
	}
	return &Rig{
		Kernel: p.in("live", "kernel"), Initramfs: p.in("live", "initramfs.img"),
		Rootfs: p.in("live", "rootfs.img"), ISO: p.in("live", "live.iso"),
		MetalDisk: p.in("disk", "metal.raw"), QEMUDisk: p.in("disk", "qemu.qcow2"),
		BaseImage: p.in("image", "base"), Installer: p.in("crates", "usr/bin/coreos-installer"),
		Ignition: p.in("ignition", "usr/lib/dracut/modules.d/30ignition/ignition"),
		Modules:  p.in("debian", "root/usr/lib/modules"),
		places:   p,
	}, nil
}

// places are the folders that stages read and write.
type places struct {
	source string            // this package's folder
	tools  string            // what scripts/install-tools installed
	extra  string            // further programs, or ""
	cache  string            // holds the stages
	stages map[string]string // each stage's folder, named for the hash of its recipe
}

func (p places) in(stage, path string) string { return filepath.Join(p.stages[stage], path) }
func (p places) tool(name string) string      { return filepath.Join(p.tools, "bin", name) }

func locate() (places, error) {
	source, err := exec.Command("go", "list", "-f", "{{.Dir}}", "-find", "github.com/imgforge/imgforge/testdata/rig").Output()
	if err != nil {
		return places{}, fmt.Errorf("find the rig's source, from within the repository: %w", err)
	}
	p := places{source: strings.TrimSpace(string(source)),
		tools: os.Getenv("IMGFORGE_TOOLS"), extra: os.Getenv("IMGFORGE_RIG_EXTRA")}
	if p.tools == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return p, err
		}
		p.tools = filepath.Join(cache, "imgforge-test")
	}
	if !filepath.IsAbs(p.tools) || p.extra != "" && !filepath.IsAbs(p.extra) {
		return p, fmt.Errorf("IMGFORGE_TOOLS and IMGFORGE_RIG_EXTRA must be absolute paths")
	}
	p.cache = filepath.Join(p.tools, "rig")
	return p, p.nameStages(slices.Concat(stages, previousStages))
}
