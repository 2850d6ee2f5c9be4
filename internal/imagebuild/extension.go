package imagebuild

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/selinux"
	"github.com/imgforge/imgforge/internal/sysext"
)

func (j *job) writeExtension(ctx context.Context, c *contents) error {
	labels, err := j.policy(c.base)
	if err != nil {
		return err
	}
	temp, err := j.stage.temp(func(f *os.File) error { return sysext.Write(ctx, f, c.tree, labels, j.stage.scratch) })
	if err != nil {
		return err
	}
	digest, _, err := j.output.stamps.Digest(temp)
	if err != nil {
		return err
	}
	j.artifact.Digest = "sha256:" + digest
	return j.stage.add(j.name, digest, temp, os.Rename)
}

// policy returns the base's file_contexts, or nil if it does not use SELinux.
func (j *job) policy(b base) (*selinux.Contexts, error) {
	settings := b.Settings("/etc/selinux/config")
	labels, err := selinux.Load("/etc/selinux/"+cmp.Or(settings["SELINUXTYPE"], "targeted")+"/contexts/files/file_contexts", b.ReadFile)
	if errors.Is(err, fs.ErrNotExist) && cmp.Or(settings["SELINUX"], "disabled") == "disabled" {
		j.warnings.Add(diag.Warnf(j.Spec.OS.Image.Pos, "unlabelled", "the base image has no SELinux policy, so %s has no labels", j.name).
			WithHint("never merge it on a system that runs SELinux"))
		return nil, nil
	} else if err != nil {
		return nil, diag.Errorf(j.Spec.OS.Image.Pos, "bad-base", "cannot use the base image's SELinux policy: %v", err).Err()
	}
	return labels, nil
}
