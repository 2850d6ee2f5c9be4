package payload

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/imgforge/imgforge/layers/imagerecord"
)

// butaneVersion is the first that keeps a mode's setuid, setgid and sticky bits.
// A node's config is still written in the oldest spec that it needs.
const butaneVersion = "1.7.0"

// The part of Butane that payloads need.
type (
	butaneConfig struct {
		Variant string `yaml:"variant"`
		Version string `yaml:"version"`
		Storage struct {
			Directories []butaneNode `yaml:"directories,omitempty"`
			Files       []butaneNode `yaml:"files,omitempty"`
			Links       []butaneNode `yaml:"links,omitempty"`
		} `yaml:"storage"`
		Systemd struct {
			Units []*butaneUnit `yaml:"units"`
		} `yaml:"systemd"`
	}
	butaneNode struct {
		Path      string          `yaml:"path"`
		Overwrite bool            `yaml:"overwrite,omitempty"`
		Mode      *uint32         `yaml:"mode,omitempty"`
		User      map[string]int  `yaml:"user,omitempty"`
		Group     map[string]int  `yaml:"group,omitempty"`
		Target    string          `yaml:"target,omitempty"`
		Contents  *butaneContents `yaml:"contents,omitempty"`
	}
	butaneContents struct {
		Inline       string            `yaml:"inline,omitempty"`
		Source       string            `yaml:"source,omitempty"`
		Verification map[string]string `yaml:"verification,omitempty"`
	}
	butaneUnit struct {
		Name     string        `yaml:"name"`
		Enabled  bool          `yaml:"enabled,omitempty"`
		Contents string        `yaml:"contents,omitempty"`
		Dropins  []*butaneUnit `yaml:"dropins,omitempty"`
	}
)

var (
	unitTypes = []string{".service", ".socket", ".device", ".mount",
		".automount", ".swap", ".target", ".path", ".timer", ".slice", ".scope"}
	dependencies = map[string]string{".wants": "Wants", ".requires": "Requires", ".upholds": "Upholds"}
)

// addToUnit takes what Ignition knows as units, so that a later fragment can
// replace or enable them by name.
func (c *butaneConfig) addToUnit(e imagerecord.EtcEntry) bool {
	rest, ok := strings.CutPrefix(e.Path, "/etc/systemd/system/")
	if !ok || rest == "kubelet.service.d/10-kubeadm.conf" { // base.bu replaces that one, as a file
		return false
	}
	isUnit := func(name string) bool {
		return slices.Contains(unitTypes, path.Ext(name)) && !strings.Contains(name, "/")
	}
	dir, name := path.Dir(rest), path.Base(rest)
	kind := path.Ext(dir)
	owner := strings.TrimSuffix(dir, kind)
	isText := e.Type == imagerecord.TypeFile && len(e.Contents) > 0 && utf8.Valid(e.Contents)
	switch {
	case isText && isUnit(rest):
		named(&c.Systemd.Units, name).Contents = string(e.Contents)
	case isText && isUnit(owner) && kind == ".d" && path.Ext(name) == ".conf":
		named(&named(&c.Systemd.Units, owner).Dropins, name).Contents = string(e.Contents)
	case e.Type == imagerecord.TypeLink && isUnit(owner) && dependencies[kind] != "":
		// The first boot applies presets, which would remove such a link from /etc.
		dropin := named(&named(&c.Systemd.Units, owner).Dropins, "10-imgforge-payload.conf")
		dropin.Contents = cmp.Or(dropin.Contents, "[Unit]\n") + fmt.Sprintf("%s=%s\n", dependencies[kind], name)
	default:
		return false
	}
	return true
}

// named finds a unit or drop-in, or adds it.
func named(list *[]*butaneUnit, name string) *butaneUnit {
	if i := slices.IndexFunc(*list, func(u *butaneUnit) bool { return u.Name == name }); i >= 0 {
		return (*list)[i]
	}
	*list = append(*list, &butaneUnit{Name: name})
	return (*list)[len(*list)-1]
}

func (c *butaneConfig) addNode(e imagerecord.EtcEntry) {
	node := butaneNode{Path: e.Path, Mode: &e.Mode}
	if e.UID != 0 || e.GID != 0 {
		node.User, node.Group = map[string]int{"id": e.UID}, map[string]int{"id": e.GID}
	}
	switch e.Type {
	case imagerecord.TypeDirectory:
		c.Storage.Directories = append(c.Storage.Directories, node)
	case imagerecord.TypeLink:
		node.Overwrite, node.Mode, node.Target = true, nil, e.Target
		c.Storage.Links = append(c.Storage.Links, node)
	default:
		node.Overwrite, node.Contents = true,
			&butaneContents{Source: "data:;base64," + base64.StdEncoding.EncodeToString(e.Contents)}
		if len(e.Contents) > 0 && utf8.Valid(e.Contents) {
			node.Contents = &butaneContents{Inline: string(e.Contents)}
		}
		c.Storage.Files = append(c.Storage.Files, node)
	}
}
