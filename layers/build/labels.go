package build

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/filetree"
	"github.com/imgforge/imgforge/layers/internal/selinux"
)

// policy returns the base's file_contexts, or nil if it does not use SELinux.
func (j *job) policy(b base) (*selinux.Contexts, error) {
	settings := b.Settings("/etc/selinux/config")
	policyDir := "/etc/selinux/" + cmp.Or(settings["SELINUXTYPE"], "targeted")
	labels, err := selinux.Load(policyDir+"/contexts/files/file_contexts", b.ReadFile)
	if errors.Is(err, fs.ErrNotExist) && cmp.Or(settings["SELINUX"], "disabled") == "disabled" {
		return nil, nil
	} else if err != nil {
		return nil, j.badPolicy(err)
	}
	return labels, nil
}

func (j *job) badPolicy(err error) error {
	return diag.Errorf(j.Spec.OS.Image.Pos, "bad-base", "cannot use the base image's SELinux policy: %v", err).Err()
}

// warnOfLostLabels warns of each program in /usr/local for which the SELinux policy has a label of its
// own. In an image the program is moved to filetree.LocalDir, and ostree labels it by that path, so it
// loses the label. An extension keeps the label, because imgforge writes an extension's labels itself.
func (j *job) warnOfLostLabels(c *contents) error {
	var programs []filetree.Entry
	for _, layer := range c.tree.Layers {
		for _, e := range layer.Entries() {
			if distro.Under(e.Path, filetree.LocalDir) && e.Mode.IsRegular() && e.Mode&0o111 != 0 {
				programs = append(programs, e)
			}
		}
	}
	if len(programs) == 0 || j.Format == imagerecord.Extension {
		return nil
	}
	labels, err := j.policy(c.base)
	if labels == nil {
		return err
	}
	for _, e := range programs {
		named := filetree.NamedPath(e.Path)
		meant, meantErr := labels.Label(named, e.Mode)
		got, gotErr := labels.Label(e.Path, e.Mode)
		if err := cmp.Or(meantErr, gotErr); err != nil {
			return j.badPolicy(err)
		}
		if meant == got || !strings.HasSuffix(labelType(meant), "_exec_t") {
			continue
		}
		hint := "write it from a Butane fragment, which keeps its label"
		if inUsr := path.Join("/usr", strings.TrimPrefix(named, "/usr/local")); !c.tree.Has(inUsr) {
			if there, _ := labels.Label(inUsr, e.Mode); there == meant {
				hint = "put it at " + inUsr
			}
		}
		j.warnings.Add(diag.Warnf(c.tree.PosOf(e.Path), "lost-label",
			"in an image, SELinux labels %s as %s and not %s, so it will not run in its own domain",
			named, labelType(got), labelType(meant)).WithHint("%s", hint))
	}
	return nil
}

// labelType returns the type in user:role:type:level.
func labelType(label string) string {
	if fields := strings.Split(label, ":"); len(fields) > 2 {
		return fields[2]
	}
	return label
}
