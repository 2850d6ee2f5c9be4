package boottest

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/boot/netboot/pxe"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/fetch"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/render"
)

// scratchPrefix starts the names of the folders, among the results, that hold a test's media and disks.
const scratchPrefix = ".machines-"

// blankDiskSize takes up no room until a guest writes.
const blankDiskSize = 32 << 30

// buildMedia builds what each machine boots from, as `imgforge build --node` would.
func (c *Cluster) buildMedia() error {
	scratch, err := c.makeScratch()
	if err != nil {
		return err
	}
	var warnings diag.List
	for _, m := range c.machines {
		c.notef("preparing %s", m.name)
		dir := filepath.Join(scratch, m.name)
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		medium, found, err := c.build(m, dir)
		if err != nil {
			return err
		}
		warnings, m.installs = append(warnings, found...), medium.Installs
		if err := c.addDisks(m, medium.Path, dir); err != nil {
			return err
		}
	}
	for _, warning := range warnings.Sorted() {
		c.notef("%s", warning)
	}
	return nil
}

// makeScratch also removes what tests that were killed have left, which is large and holds keys.
func (c *Cluster) makeScratch() (string, error) {
	out := c.options.OutDir
	if err := os.MkdirAll(out, 0o700); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(out)
	if err != nil {
		return "", err
	}
	for _, e := range entries {
		if ours, _ := filepath.Match(scratchPrefix+"*", e.Name()); ours {
			if unlock, err := tryLock(c.ctx, filepath.Join(out, e.Name(), "lock")); err == nil {
				os.RemoveAll(filepath.Join(out, e.Name()))
				unlock()
			}
		}
	}
	dir, err := os.MkdirTemp(out, scratchPrefix)
	if err != nil {
		return "", err
	}
	unlock := func() {}
	c.onClose(func() { os.RemoveAll(dir); unlock() })
	// The lock gets its name only once it is held.
	unnamed := filepath.Join(dir, ".lock")
	if err := os.WriteFile(unnamed, nil, 0o600); err != nil {
		return "", err
	}
	held, err := tryLock(c.ctx, unnamed)
	if err != nil {
		return "", err
	}
	unlock = held
	if err := os.Rename(unnamed, filepath.Join(dir, "lock")); err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "nodes")
	return dir, makePrivateDir(dir)
}

func (c *Cluster) build(m *machine, dir string) (medium media.Result, warnings diag.List, err error) {
	request := media.Request{Node: m.name, Dir: dir}
	switch m.boot {
	case PXE:
		request.Format, request.URL = imagerecord.PXE, c.server.urlFor(m)+"/pxe/"+m.name
	case ISO:
		request.Format = imagerecord.ISO
	default:
		request.Format = imagerecord.QCOW2
	}
	builder := media.Builder{OutDir: c.options.OutDir, Client: c.options.Client, Log: c.options.Progress, Open: c.options.open}
	if m.usesExtensionURL() && !c.server.atExtensionURL {
		builder.ExtensionURL = c.server.urlFor(m) + "/images"
	}
	report, err := builder.Build(c.ctx, request)
	if err == nil && m.downloads() && len(c.standIns) > 0 {
		// The host cannot reach the stand-ins, but by now its cache has all that it needs.
		if builder.Client, err = fetch.New(fetch.Options{Dir: c.options.Client.Dir(), Offline: true}); err != nil {
			return medium, nil, err
		}
		builder.Open = func() (*render.Workspace, error) {
			return render.OpenWithMirrors(c.options.Dir, c.options.OutDir, time.Now(), standInFor(c.standIns))
		}
		report, err = builder.Build(c.ctx, request)
	}
	if err != nil {
		return medium, nil, err
	}
	for _, notice := range report.Notices {
		c.notef("notice: %s", diag.Printable(notice))
	}
	medium = report.Media[0]
	if m.boot == PXE {
		prefix := "/pxe/" + m.name
		c.server.Handle("GET "+prefix+"/", http.StripPrefix(prefix, http.FileServer(http.Dir(medium.Path))))
		c.network.SetBootURL(medium.Script, m.name)
		if c.options.UEFI {
			c.offerUEFILoader()
		}
	}
	return medium, report.Warnings, nil
}

// offerUEFILoader is for a QEMU whose ROM has no iPXE for UEFI. Any other never asks for it.
func (c *Cluster) offerUEFILoader() {
	loaders, _ := pxe.FindLoaders("") // only one of them matters
	program := loaders["ipxe-x86_64.efi"]
	if program == nil {
		c.notef("notice: this host has no iPXE for UEFI, so the boot fails unless QEMU's ROM has one, " +
			"which Debian 13's has not; see `imgforge doctor`")
	}
	c.network.SetUEFILoader(program)
}

// addDisks puts any blank disks before the medium, as on a machine that boots from its disk once it can.
func (c *Cluster) addDisks(m *machine, medium, dir string) error {
	if m.boot == Disk {
		disk := qemu.Disk{Path: filepath.Join(dir, "machine.qcow2"), Format: "qcow2"}
		m.disks = []qemu.Disk{disk}
		return c.overlay(disk.Path, medium)
	}
	if m.installs {
		m.addBlankDisk(m.node.Disks.Install)
	} else if m.node.Disks.Var.IsSet() {
		m.addBlankDisk(m.node.Disks.Var)
	}
	for i := range m.disks {
		m.disks[i].Path = filepath.Join(dir, "blank"+strconv.Itoa(i)+".raw")
		if err := os.WriteFile(m.disks[i].Path, nil, 0o600); err != nil {
			return err
		}
		if err := os.Truncate(m.disks[i].Path, blankDiskSize); err != nil {
			return err
		}
	}
	if m.boot == ISO {
		m.disks = append(slices.Clip(m.disks), qemu.Disk{Path: medium, CDROM: true})
	}
	return nil
}

// overlay makes a larger disk that starts with the medium's bytes, and leaves those alone.
func (c *Cluster) overlay(path, medium string) error {
	program, err := media.FindTool("qemu-img")
	if err != nil {
		return err
	}
	if medium, err = filepath.Abs(medium); err != nil {
		return err
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	output, err := exec.CommandContext(c.ctx, program, "create", "-q", "-f", "qcow2", "-F", "qcow2",
		"-b", medium, path, strconv.Itoa(blankDiskSize)).CombinedOutput()
	if err != nil {
		return fmt.Errorf("making a disk with qemu-img: %s", cmp.Or(string(output), err.Error()))
	}
	return nil
}
