package media

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/kargs"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
)

// disk is what sets one disk apart from its source.
type disk struct {
	source
	format    imagerecord.Format
	platform  string
	size      int64 // 0 for the default
	arguments kargs.Change
	files     []member          // for /boot
	nodes     []render.Rendered // whose config is among the files
}

// disks makes the node's disk, or the role's and any config drives.
func (j *job) disks(ctx context.Context, t target) error {
	tools := []string{"debugfs", "e2fsck"}
	if j.Format == imagerecord.QCOW2 {
		tools = append(tools, "qemu-img")
	}
	if err := needTools(tools...); err != nil {
		return err
	}
	c, err := j.render(ctx, t, false, j.URL)
	if err != nil {
		return err
	}
	d := disk{format: j.Format, platform: j.platform(), size: j.Size}
	if d.source, err = j.source(ctx, t); err != nil {
		return err
	}
	suffix := "." + string(j.Format)
	if d.platform != j.defaultPlatform() {
		suffix = "." + d.platform + suffix
	}
	result := Result{Role: t.role.Name, Path: j.place(t.role.Name+suffix, ""),
		Usage: j.usage(t), Fetches: j.fetches(c.extension.Path)}
	if j.Node != "" {
		r := c.nodes[0]
		d.nodes = c.nodes[:1]
		result.Node, result.Path, result.Expires, result.Usage = r.Node.Output(),
			j.place(r.Node.Output()+suffix, j.Node), r.Expires, ""
		d.arguments, d.files, c.nodes = argumentsFor(t.role, r.Config, j.KernelArguments), bootFiles(r), nil
	} else if d.arguments, err = j.roleArguments(t); err != nil {
		return err
	}
	if _, err := j.publishDisk(ctx, d, result); err != nil {
		return err
	}
	for _, r := range c.nodes {
		if err := j.configDrive(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// roleArguments returns those of a role's disk, and warns of the nodes that it would serve badly.
func (j *job) roleArguments(t target) (kargs.Change, error) {
	// A pool that the project cannot have has no values.
	nodes := slices.DeleteFunc(slices.Clone(t.nodes), func(n *profiles.Node) bool { return n.Values == nil })
	shared, rebooting, err := sharedArguments(j.workspace, nodes)
	var static []string
	for _, n := range t.nodes {
		if t.role.Payload != layers.PayloadImage && n.Address().IsValid() {
			static = append(static, n.Name)
		}
	}
	for trouble, names := range map[string][]string{
		"Ignition would reboot %s, for kernel arguments that the role's other nodes lack":     rebooting,
		"Ignition would need DHCP to fetch the payload of %s, as static addresses come later": static,
	} {
		if len(names) > 0 {
			j.report.Warnings.Add(diag.Warnf(diag.Pos{File: profiles.ClusterFileName},
				"role-disk", "from the role's disk, "+trouble, strings.Join(names, ", ")).
				WithHint("build a disk for each with --node"))
		}
	}
	return withRoleArguments(t.role, shared, j.KernelArguments), err
}

func bootFiles(r render.Rendered) []member {
	return append(keyfiles(r.Config, firstbootNetwork), member{"ignition/config.ign", r.Config.AppendIgnition(nil)})
}

// usage says how a role's disk gets a node's config.
func (j *job) usage(t target) string {
	config, err := filepath.Abs(filepath.Join(j.OutDir, t.nodes[0].Output()+".ign"))
	switch platform := j.platform(); {
	case err != nil || configDrives[platform] != nil:
		return ""
	case platform == "qemu":
		option := "-fw_cfg " + shellQuote("name=opt/com.coreos/config,file="+strings.ReplaceAll(config, ",", ",,"))
		return "run `imgforge render`, and give each copy its node's config, as in: " +
			option + " (for libvirt, in virt-install's --qemu-commandline)"
	case platform == "metal":
		return "it has no config: build one with --node, " +
			"or use `coreos-installer install --insecure --image-file` with --ignition-file"
	}
	return "run `imgforge render`, and give each copy its node's config as user data, such as " + config
}

// installDisk makes the role's compressed disk, which its installers share.
func (j *job) installDisk(ctx context.Context, t target) (Result, error) {
	if err := needTools("debugfs", "e2fsck"); err != nil {
		return Result{}, err
	}
	s, err := j.source(ctx, t)
	if err != nil {
		return Result{}, err
	}
	d := disk{source: s, format: imagerecord.InstallDisk, platform: "metal", arguments: argumentsFor(t.role, nil, nil)}
	return j.publishDisk(ctx, d, Result{Role: t.role.Name, Path: j.place(d.format.Name(t.role.Name), "")})
}

func (j *job) publishDisk(ctx context.Context, d disk, result Result) (Result, error) {
	if err := d.arguments.Add.CheckForDisk(); err != nil {
		return result, err
	}
	result.Format, result.Platform = d.format, d.platform
	return j.publish(ctx, plan{
		result: result, stock: "sha256:" + d.stock, image: d.image.Digest, nodes: d.nodes,
		private: d.files != nil || HoldsSecret(d.arguments.Add),
		inputs:  append(memberInputs(d.files), d.key, d.platform, fmt.Sprintf("%d %q", d.size, d.arguments)),
		write: func(path string) error {
			from, err := j.open(ctx, d.source, filepath.Dir(path))
			if err != nil {
				return err
			}
			return d.write(ctx, path, from, j.lock.OS.Arch)
		},
	})
}

// write derives the disk from a copy of the file from.
func (d disk) write(ctx context.Context, path, from string, arch distro.Arch) error {
	dir := filepath.Dir(path)
	raw := filepath.Join(dir, "disk")
	size, err := d.sizeFor(from)
	if err != nil {
		return err
	}
	if err := copyFile(ctx, raw, from); err != nil {
		return err
	}
	boot, err := openBoot(raw)
	if err != nil {
		return err
	}
	if err := boot.customize(ctx, d.platform, arch, d.arguments, d.files); err != nil {
		return err
	}
	if err := os.Truncate(raw, size); err != nil { // the first boot grows the root
		return err
	}
	switch d.format {
	case imagerecord.QCOW2:
		_, err := runTool(ctx, dir, "qemu-img", "convert", "-f", "raw", "-O", "qcow2", "disk", "./"+filepath.Base(path))
		return err
	case imagerecord.InstallDisk:
		return compress(ctx, path, raw)
	}
	return os.Rename(raw, path)
}

// sizeFor returns the size that a machine sees. A raw disk is as small as it can be, as it is copied whole.
func (d disk) sizeFor(from string) (int64, error) {
	least, err := fileSize(from)
	switch {
	case err != nil:
		return 0, err
	case d.size == 0 && d.format == imagerecord.QCOW2:
		return max(10*gibibyte, roundUp(least, gibibyte)+4*gibibyte), nil
	case d.size == 0:
		return least, nil
	case d.size < least:
		return 0, diag.Errorf(diag.Pos{}, "bad-value", "the disk needs %s, and cannot be made %s",
			humanize.IBytes(uint64(least)), humanize.IBytes(uint64(d.size))).
			WithHint("raise --size, as in 20GiB, or leave it out").Err()
	}
	return roundUp(d.size, mebibyte), nil
}

func compress(ctx context.Context, path, from string) error {
	raw, err := os.Open(from)
	if err != nil {
		return err
	}
	defer raw.Close()
	return create(path, func(f *os.File) error {
		w, err := zstd.NewWriter(f)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, interruptible{ctx, raw})
		return errors.Join(err, w.Close())
	})
}
