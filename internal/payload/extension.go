package payload

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/imagerecord"
	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/sysext"
)

// The part of Butane that an extension needs.
type (
	extensionConfig struct {
		Variant string `yaml:"variant"`
		Version string `yaml:"version"`
		Storage struct {
			Directories []extensionNode `yaml:"directories,omitempty"`
			Files       []extensionNode `yaml:"files"`
			Links       []extensionNode `yaml:"links,omitempty"`
		} `yaml:"storage"`
		Systemd struct {
			Units []*extensionUnit `yaml:"units"`
		} `yaml:"systemd"`
	}
	extensionNode struct {
		Path      string             `yaml:"path"`
		Overwrite bool               `yaml:"overwrite,omitempty"`
		Mode      *uint32            `yaml:"mode,omitempty"`
		User      map[string]int     `yaml:"user,omitempty"`
		Group     map[string]int     `yaml:"group,omitempty"`
		Target    string             `yaml:"target,omitempty"`
		Contents  *extensionContents `yaml:"contents,omitempty"`
	}
	extensionContents struct {
		Inline       string            `yaml:"inline,omitempty"`
		Source       string            `yaml:"source,omitempty"`
		Verification map[string]string `yaml:"verification,omitempty"`
	}
	extensionUnit struct {
		Name     string           `yaml:"name"`
		Enabled  bool             `yaml:"enabled,omitempty"`
		Contents string           `yaml:"contents,omitempty"`
		Dropins  []*extensionUnit `yaml:"dropins,omitempty"`
	}
)

func extensionFragment(spec imagespec.Spec, role imagespec.Role, in Inputs) ([]byte, error) {
	artifact, err := imagerecord.Current(in.OutDir, imagerecord.Extension, spec, role)
	if err != nil {
		return nil, err
	}
	source, err := extensionSource(spec, role, in)
	if err != nil {
		return nil, err
	}
	config := &extensionConfig{Variant: "fcos", Version: "1.5.0"}
	config.Storage.Files = []extensionNode{{
		Path: "/var/lib/extensions/" + sysext.Name + ".raw", Overwrite: true, Mode: new(uint32(0o644)),
		Contents: &extensionContents{Source: source, Verification: map[string]string{"hash": strings.Replace(artifact.Digest, ":", "-", 1)}},
	}}
	named(&config.Systemd.Units, "systemd-sysext.service").Enabled = true
	for _, e := range artifact.Etc {
		if !config.addToUnit(e) {
			config.addNode(e)
		}
	}
	return yaml.Marshal(config)
}

func extensionSource(spec imagespec.Spec, role imagespec.Role, in Inputs) (string, error) {
	file, at := imagerecord.Extension.Name(role.Name), spec.OS.ExtensionURL.Pos
	folder := cmp.Or(in.ExtensionURL, spec.OS.ExtensionURL.Value)
	if folder == "" {
		return "", diag.Errorf(diag.Pos{File: "cluster.yaml"}, "no-extension-url", "role %s has `payload: extension`, and its nodes need a URL to fetch it from", role.Name).
			WithHint("put images/%s from the output folder on a web server, and set os.extensionURL to the URL of its folder", file).Err()
	}
	u, err := url.Parse(folder)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "tftp", "s3", "gs"}, u.Scheme) {
		return "", diag.Errorf(at, "bad-value", "os.extensionURL is not a URL that Ignition can fetch").
			WithHint("give the http, https, tftp, s3 or gs URL of the folder that holds %s", file).Err()
	}
	if path.Base(u.Path) == file { // the file's own URL is as clear
		return u.String(), nil
	}
	return u.JoinPath(file).String(), nil
}

var (
	unitTypes    = []string{".service", ".socket", ".device", ".mount", ".automount", ".swap", ".target", ".path", ".timer", ".slice", ".scope"}
	dependencies = map[string]string{".wants": "Wants", ".requires": "Requires", ".upholds": "Upholds"}
)

// addToUnit takes what Ignition knows as units, so that a later fragment can
// replace or enable them by name.
func (c *extensionConfig) addToUnit(e imagerecord.EtcEntry) bool {
	rest, ok := strings.CutPrefix(e.Path, "/etc/systemd/system/")
	if !ok {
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
		dropin := named(&named(&c.Systemd.Units, owner).Dropins, "10-imgforge-extension.conf")
		dropin.Contents = cmp.Or(dropin.Contents, "[Unit]\n") + fmt.Sprintf("%s=%s\n", dependencies[kind], name)
	default:
		return false
	}
	return true
}

// named finds a unit or drop-in, or adds it.
func named(list *[]*extensionUnit, name string) *extensionUnit {
	if i := slices.IndexFunc(*list, func(u *extensionUnit) bool { return u.Name == name }); i >= 0 {
		return (*list)[i]
	}
	*list = append(*list, &extensionUnit{Name: name})
	return (*list)[len(*list)-1]
}

func (c *extensionConfig) addNode(e imagerecord.EtcEntry) {
	// Ignition 3.4 drops the setuid, setgid and sticky bits, with a warning.
	node := extensionNode{Path: e.Path, Mode: new(e.Mode & 0o777)}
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
		node.Overwrite, node.Contents = true, &extensionContents{Source: "data:;base64," + base64.StdEncoding.EncodeToString(e.Contents)}
		if len(e.Contents) > 0 && utf8.Valid(e.Contents) {
			node.Contents = &extensionContents{Inline: string(e.Contents)}
		}
		c.Storage.Files = append(c.Storage.Files, node)
	}
}
