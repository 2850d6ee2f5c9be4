package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/imgforge/imgforge/internal/decompress"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/kmod"
	"github.com/imgforge/imgforge/layers/internal/rpm/install"
)

// maxModule is the size of the largest module that the kernel can load.
const maxModule = 2 << 30

// modulesUnit repeats the steps of a boot that load modules, because those steps run before
// extensions are merged. It restarts udev, because udev notices a new index of modules only by
// its time, and all the files of an image have the same time.
const modulesUnit = `[Unit]
Description=Load the kernel modules of the system extension
DefaultDependencies=no
After=systemd-sysext.service systemd-modules-load.service systemd-sysctl.service ` +
	`systemd-udevd.service systemd-udev-trigger.service
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/bin/systemctl try-restart systemd-udevd.service
ExecStart=/usr/bin/udevadm trigger --action=add --property-match=MODALIAS=?*
ExecStart=-/usr/lib/systemd/systemd-modules-load
ExecStart=-/usr/lib/systemd/systemd-sysctl
`

// addModuleIndex does what depmod would, if the layers add kernel modules.
func (j *job) addModuleIndex(ctx context.Context, c *contents) error {
	var modules []*kmod.Module
	for _, layer := range c.tree.Layers {
		found, err := j.readModules(ctx, c, layer)
		if err != nil {
			return err
		}
		modules = append(modules, found...)
	}
	if len(modules) == 0 {
		return nil
	}
	dir := path.Join(kmod.Root, modules[0].Release)
	first := c.tree.PosOf(path.Join(dir, modules[0].Path))
	files, err := kmod.Index(func(name string) ([]byte, error) { return c.base.ReadFile(path.Join(dir, name)) }, modules)
	if err != nil {
		return diag.Errorf(first, "kernel-module", "cannot index the kernel's modules: %v", err).Err()
	}
	var sources []*filetree.Source
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sources = append(sources, replacingBase(filetree.Generated(path.Join(dir, name), 0o644, string(files[name]))))
	}
	if j.Format == imagerecord.Extension {
		sources = append(sources, filetree.EnabledUnit("imgforge-modules.service", "sysinit.target", modulesUnit)...)
	}
	c.tree.Add(modulesLayer, sources...)
	return nil
}

// readModules returns a layer's modules, which must all be for the base's kernel.
func (j *job) readModules(ctx context.Context, c *contents, layer *filetree.Layer) (modules []*kmod.Module, err error) {
	isModule := func(e filetree.Entry, _ *filetree.Source) bool {
		_, _, ok := kmod.Locate(e.Path)
		return ok && !e.Mode.IsDir()
	}
	kernel := kmod.Release(c.base.Base)
	err = layer.Walk(ctx, isModule, func(e filetree.Entry, body io.Reader) error {
		at := c.tree.PosOf(e.Path)
		release, rest, _ := kmod.Locate(e.Path)
		switch {
		case release != kernel || kernel == "":
			return install.WrongKernel(at, kernel, fmt.Sprintf("layer %s has the module %s", layer.Name, e.Path)).Err()
		case body == nil:
			return diag.Errorf(at, "kernel-module", "the module %s is a link", e.Path).
				WithHint("put the module itself there, and nowhere else").Err()
		}
		m, err := j.readModule(rest, body)
		if _, isIOError := errors.AsType[*fs.PathError](err); isIOError || ctx.Err() != nil {
			return err
		} else if err != nil {
			return diag.Errorf(at, "kernel-module", "%s is no usable kernel module: %v", e.Path, err).Err()
		} else if m.Release != kernel {
			return install.WrongKernel(at, kernel, fmt.Sprintf("%s was built for Linux %s", e.Path, m.Release)).Err()
		}
		modules = append(modules, m)
		return nil
	})
	return modules, err
}

// readModule unpacks a module to a temporary file and reads it there, because a graphics driver can exceed 100 MiB.
func (j *job) readModule(name string, body io.Reader) (*kmod.Module, error) {
	plain, err := decompress.NewReader(body)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	f, err := os.CreateTemp(j.stage.scratch, "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if _, err := io.Copy(f, io.LimitReader(plain, maxModule)); err != nil {
		return nil, err
	}
	return kmod.ReadModule(name, f)
}
