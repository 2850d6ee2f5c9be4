package media

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/build"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/qemu"
)

// source is the metal disk, never booted, from which all of a role's disks are derived.
type source struct {
	stock string       // the sha256 of the release's disk
	image build.Result // deployed on it, for `payload: image`
	key   string       // names its contents, whichever project asks
}

func (j *job) source(ctx context.Context, t target) (s source, err error) {
	if s.stock, err = j.locked(ctx, stockDisk); err != nil {
		return s, err
	}
	s.key = "disk " + recipe + " " + s.stock
	if t.image.Payload == layers.PayloadImage {
		s.image, err = j.artifact(ctx, t, imagerecord.OCI)
		s.key += " " + s.image.Digest + " " + j.origin()
	}
	return s, err
}

// open returns the disk's path in the download cache, and makes it if it is not there.
func (j *job) open(ctx context.Context, s source, scratch string) (string, error) {
	errMissing := errors.New("not cached")
	path, err := j.Client.Derived(ctx, s.key, func(string) error { return errMissing })
	if err != errMissing {
		return path, err
	}
	// All else that the cache must hold comes first: it takes one file at a time.
	var live []string
	if s.image.Path != "" {
		if err := needTools("qemu-system-" + j.lock.OS.Arch.String()); err != nil {
			return "", err
		}
		if live, err = j.liveOS(ctx); err != nil {
			return "", err
		}
	}
	packed, err := j.store.Artifact(ctx, stockDisk)
	if err != nil {
		return "", err
	}
	return j.Client.Derived(ctx, s.key, func(path string) error {
		err := unpackDisk(ctx, path, packed)
		if err != nil || s.image.Path == "" {
			return err
		}
		return j.bake(ctx, path, s.image, live, scratch)
	})
}

// liveOS returns the paths of liveFiles.
func (j *job) liveOS(ctx context.Context) (paths []string, err error) {
	for _, f := range liveFiles {
		path, err := j.store.Artifact(ctx, f.artifact())
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func unpackDisk(ctx context.Context, path, packed string) error {
	return create(path, func(f *os.File) error {
		size, err := unpack(ctx, &sparseWriter{file: f}, packed)
		if err != nil {
			return fmt.Errorf("unpack the stock disk: %w", err)
		}
		return errors.Join(f.Truncate(size), f.Chmod(0o644))
	})
}

// bake has the live OS deploy an image on the disk.
func (j *job) bake(ctx context.Context, disk string, image build.Result, live []string, scratch string) error {
	scratch, err := os.MkdirTemp(scratch, "bake")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := j.makeRoom(ctx, disk, image); err != nil {
		return err
	}
	machine, err := j.appliance(ctx, disk, image.Path, live, scratch)
	if err != nil {
		return err
	}
	how, err := accelerate(ctx, &machine)
	if err != nil {
		return err
	}
	j.logf("baking the disk of role %s in QEMU (%s)", image.Role, how)
	return j.runAppliance(ctx, machine, filepath.Join(imagerecord.Dir(j.OutDir), image.Role+".bake.log"))
}

// accelerate gives the machine the best accelerator that works, and describes it.
func accelerate(ctx context.Context, machine *qemu.Config) (how string, err error) {
	machine.Accelerator, err = qemu.Accelerator(ctx, machine.Arch)
	if err != nil || machine.Accelerator != "tcg" {
		return machine.Accelerator, err
	}
	parallel, err := qemu.EmulatesInParallel(ctx, machine.Arch)
	if err != nil || parallel {
		return "emulated, which takes minutes", err
	}
	machine.CPUs = 1 // more would only take turns on one thread
	return "emulated on one CPU, which takes minutes; QEMU 8.1 or later would use more", nil
}
