package boottest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/lockfile"
	"github.com/imgforge/imgforge/layers/resolve"
	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/render"
)

// prepare does all that comes before the power, the quick steps first.
func (c *Cluster) prepare() error {
	var spec layers.Spec
	var builtIn []string
	err := c.withProject(func(w *render.Workspace) (err error) {
		c.project, c.pause = w.Project, w.Cluster.PauseImage()
		if c.machines, err = c.options.choose(w); err != nil {
			return err
		}
		if err := c.checkHost(); err != nil {
			return err
		}
		var roles []string
		for _, m := range c.machines {
			m.hardware, roles = hardwareOf(m.node), append(roles, m.node.Role.Name)
			builtIn = append(builtIn, w.Cluster.BuiltInImages(m.node.Role)...)
		}
		spec, err = w.ImageSpec(roles)
		return err
	})
	if err != nil {
		return err
	}
	if err := c.claimLogDir(); err != nil {
		return err
	}
	lock, err := resolve.Ensure(c.ctx, spec, c.options.Client, c.options.Progress)
	if err != nil {
		return err
	}
	if err := c.readPlans(spec, lock, builtIn); err != nil {
		return err
	}
	if err := c.startNetwork(); err != nil {
		return err
	}
	if err := c.buildMedia(); err != nil {
		return err
	}
	return c.withProject(c.readConfigs)
}

func (c *Cluster) withProject(work func(*render.Workspace) error) error {
	w, err := c.options.open()
	if err != nil {
		return err
	}
	defer w.Close()
	return work(w)
}

// checkHost settles the accelerator and the firmware.
func (c *Cluster) checkHost() (err error) {
	arch, o := c.project.OS.Architecture(), &c.options
	if !arch.HasBIOS() {
		o.UEFI = true
		for _, m := range c.machines {
			if m.boot == PXE {
				return diag.Errorf(c.project.OS.Arch.Pos, "cannot-test", "QEMU has no iPXE for %s", arch).
					WithHint("test with --boot iso or --boot disk").Err()
			}
		}
	}
	if o.Accelerator == "" {
		o.Accelerator, err = qemu.Accelerator(c.ctx, arch.String())
	}
	if err == nil && o.UEFI {
		_, _, err = qemu.Firmware(arch.String())
	}
	if err != nil {
		return fmt.Errorf("%w\n  hint: `imgforge doctor` says what to install", err)
	}
	if o.Accelerator == "tcg" {
		return c.noteEmulation(arch)
	}
	return nil
}

// noteEmulation says why the machines will be slow.
func (c *Cluster) noteEmulation(arch distro.Arch) error {
	parallel, err := qemu.EmulatesInParallel(c.ctx, arch.String())
	if err != nil {
		return fmt.Errorf("%w\n  hint: `imgforge doctor` says what to install", err)
	}
	c.notef("notice: the machines are emulated, which is much slower than KVM or HVF")
	if !parallel {
		c.notef("notice: each machine's CPUs share one thread, as QEMU before 8.1 can crash a kernel otherwise; " +
			"a master may then start too slowly, so get a newer QEMU if it times out")
	}
	return nil
}

// logMarker marks a folder whose reports and access files are ours to replace.
const logMarker = ".imgforge-logs"

// claimLogDir keeps a second test from writing the same files, and this one from replacing the user's.
func (c *Cluster) claimLogDir() error {
	dir := c.options.LogDir
	if _, err := os.Stat(dir); err != nil {
		if err := makePrivateDir(dir); err != nil {
			return err
		}
	}
	if _, err := os.Stat(filepath.Join(dir, logMarker)); err != nil {
		for _, name := range []string{jsonName, junitName, kubeconfigName, sshConfigName, knownHostsName} {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return diag.Errorf(diag.Pos{File: filepath.Join(dir, name)}, "exists",
					"this file is not from an earlier test, and would be replaced").
					WithHint("choose another folder with --logs").Err()
			}
		}
	}
	marker, err := os.OpenFile(filepath.Join(dir, logMarker), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	defer marker.Close()
	unlock, err := tryLock(c.ctx, marker.Name())
	if errors.Is(err, context.DeadlineExceeded) {
		return diag.Errorf(diag.Pos{File: dir}, "exists", "another imgforge keeps its logs here").
			WithHint("end it, or choose another folder with --logs").Err()
	} else if err != nil {
		return err
	}
	c.onClose(unlock)
	return c.openLogs()
}

// makePrivateDir makes a folder that git leaves alone, for files that hold keys.
func makePrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}

func tryLock(ctx context.Context, path string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	return atomicfile.Lock(ctx, path)
}

// readPlans learns each role's programs, and where they come from. builtIn are
// the images that any project would have.
func (c *Cluster) readPlans(spec layers.Spec, lock *lockfile.Lock, builtIn []string) error {
	c.site = newSite(c.project, lock)
	for _, role := range spec.Roles {
		for _, m := range c.machines {
			if m.node.Role.Name != role.Name {
				continue
			}
			plan, err := lock.Plan(spec, role)
			if err != nil {
				return err
			}
			m.foreignImages = slices.ContainsFunc(plan.Images,
				func(i lockfile.Image) bool { return !slices.Contains(builtIn, i.Reference) })
			m.programs = programsOf(plan, m.downloads())
			if m.downloads() {
				if err := c.site.allowDownloads(m.node, plan, c.options); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
