package payload

import (
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	base "github.com/coreos/ignition/v2/butane/base/v0_7"
	"github.com/coreos/ignition/v2/butane/config/fcos/v1_7"

	"github.com/imgforge/imgforge/layers/imagerecord"
)

// config is a payload's Butane. It uses spec 1.7, the first that keeps a mode's setuid, setgid and sticky bits.
// A node's config is still written in the oldest spec that it needs.
type config struct{ v1_7.Config }

var (
	unitTypes = []string{".service", ".socket", ".device", ".mount",
		".automount", ".swap", ".target", ".path", ".timer", ".slice", ".scope"}
	dependencies = map[string]string{".wants": "Wants", ".requires": "Requires", ".upholds": "Upholds"}
)

// add adds a file, a folder or a link.
func (c *config) add(e imagerecord.EtcEntry) {
	if c.addToUnit(e) {
		return
	}
	var user base.NodeUser
	var group base.NodeGroup
	if e.UID != 0 || e.GID != 0 {
		user.ID, group.ID = &e.UID, &e.GID
	}
	storage, mode := &c.Storage, new(int(e.Mode))
	switch e.Type {
	case imagerecord.TypeDirectory:
		storage.Directories = append(storage.Directories, base.Directory{Path: e.Path, User: user, Group: group, Mode: mode})
	case imagerecord.TypeLink:
		link := base.Link{Path: e.Path, User: user, Group: group, Overwrite: new(true), Target: &e.Target}
		storage.Links = append(storage.Links, link)
	default:
		file := base.File{Path: e.Path, User: user, Group: group, Overwrite: new(true), Mode: mode}
		if isText(e) {
			file.Contents.Inline = new(string(e.Contents))
		} else {
			file.Contents.Source = new("data:;base64," + base64.StdEncoding.EncodeToString(e.Contents))
		}
		storage.Files = append(storage.Files, file)
	}
}

func isText(e imagerecord.EtcEntry) bool {
	return e.Type == imagerecord.TypeFile && len(e.Contents) > 0 && utf8.Valid(e.Contents)
}

// addRemote adds a file that Ignition fetches. The hash is in Ignition's form, such as sha256-HEX.
func (c *config) addRemote(path string, mode uint32, url, hash string) {
	c.Storage.Files = append(c.Storage.Files, base.File{
		Path: path, Overwrite: new(true), Mode: new(int(mode)),
		Contents: base.Resource{Source: &url, Verification: base.Verification{Hash: &hash}},
	})
}

// kubeadmDropIn stays a file, because base.bu replaces it with a file, and Ignition does not merge a file with a unit's
// drop-in. Leaving it out instead would reorder the files in the record of every node that has an extension.
const kubeadmDropIn = "kubelet.service.d/10-kubeadm.conf"

// addToUnit adds a unit, a drop-in or a dependency's link under `systemd`, so that a later fragment can replace or
// enable the unit by name. It reports whether the entry was one of those.
func (c *config) addToUnit(e imagerecord.EtcEntry) bool {
	rest, ok := strings.CutPrefix(e.Path, "/etc/systemd/system/")
	if !ok || rest == kubeadmDropIn {
		return false
	}
	isUnit := func(name string) bool {
		return slices.Contains(unitTypes, path.Ext(name)) && !strings.Contains(name, "/")
	}
	dir, name := path.Dir(rest), path.Base(rest)
	kind := path.Ext(dir)
	owner := strings.TrimSuffix(dir, kind)
	switch {
	case isText(e) && isUnit(rest):
		c.unit(name).Contents = new(string(e.Contents))
	case isText(e) && isUnit(owner) && kind == ".d" && path.Ext(name) == ".conf":
		*c.dropIn(owner, name) = string(e.Contents)
	case e.Type == imagerecord.TypeLink && isUnit(owner) && dependencies[kind] != "":
		// The first boot applies presets, which would remove such a link from /etc. So a drop-in states the dependency.
		*c.dropIn(owner, "10-imgforge-payload.conf") += fmt.Sprintf("%s=%s\n", dependencies[kind], name)
	default:
		return false
	}
	return true
}

// unit finds or adds a unit. The pointer is good until the next unit is added.
func (c *config) unit(name string) *base.Unit {
	i := slices.IndexFunc(c.Systemd.Units, func(u base.Unit) bool { return u.Name == name })
	if i < 0 {
		i, c.Systemd.Units = len(c.Systemd.Units), append(c.Systemd.Units, base.Unit{Name: name})
	}
	return &c.Systemd.Units[i]
}

// dropIn returns the text of a unit's drop-in. If there is none, it adds one with an empty [Unit] section.
func (c *config) dropIn(unit, name string) *string {
	u := c.unit(unit)
	i := slices.IndexFunc(u.Dropins, func(d base.Dropin) bool { return d.Name == name })
	if i < 0 {
		i, u.Dropins = len(u.Dropins), append(u.Dropins, base.Dropin{Name: name, Contents: new("[Unit]\n")})
	}
	return u.Dropins[i].Contents
}
