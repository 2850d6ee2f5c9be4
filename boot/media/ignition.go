package media

import (
	"encoding/base64"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/distro"
	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/internal/kargs"
	"github.com/imgforge/imgforge/profiles"
)

// The part of Ignition that the installer and the appliance need.
type (
	ignitionConfig struct {
		Ignition        json.RawMessage `json:"ignition"`
		KernelArguments kargs.Change    `json:"kernelArguments,omitzero"`
		Storage         struct {
			Files []ignitionFile `json:"files"`
		} `json:"storage"`
		Systemd struct {
			Units []ignitionUnit `json:"units"`
		} `json:"systemd"`
	}
	ignitionFile struct {
		Path      string             `json:"path"`
		Mode      int                `json:"mode"`
		Overwrite bool               `json:"overwrite"`
		Contents  ignitionResource   `json:"contents"`
		Append    []ignitionResource `json:"append,omitempty"`
	}
	ignitionResource struct {
		Source       *string           `json:"source"`
		Verification map[string]string `json:"verification,omitempty"`
	}
	ignitionUnit struct {
		Name     string         `json:"name"`
		Contents string         `json:"contents,omitempty"`
		Dropins  []ignitionUnit `json:"dropins,omitempty"`
	}
)

// addFile adds a file for root alone.
func (c *ignitionConfig) addFile(path string, contents []byte) {
	c.addSource(path, ignitionResource{Source: new("data:;base64," + base64.StdEncoding.EncodeToString(contents))})
}

func (c *ignitionConfig) addSource(path string, contents ignitionResource) {
	c.Storage.Files = append(c.Storage.Files, ignitionFile{Path: path, Mode: 0o600, Overwrite: true, Contents: contents})
}

// decode returns a config that holds just those entries.
func decode(entries ...*ignition.Entry) (c ignitionConfig) {
	if err := json.Unmarshal((&ignition.Config{Entries: entries}).AppendIgnition(nil), &c); err != nil {
		panic(err) // the types above are a part of the ones that wrote it
	}
	return c
}

// settings returns a node's config less its storage, users and units.
func settings(c *ignition.Config) ignitionConfig {
	var entries []*ignition.Entry
	if c != nil {
		entries = slices.DeleteFunc(slices.Clone(c.Entries), func(e *ignition.Entry) bool {
			return e.Kind() != ignition.KindIgnition && e.Kind() != ignition.KindKernelArguments
		})
	}
	return decode(entries...)
}

// member is a file of an initrd, a boot partition or a config drive.
type member struct {
	path string // without a leading slash
	data []byte
}

const (
	// firstbootNetwork is the folder, in /boot or a live initrd's /etc, whose
	// keyfiles the initramfs uses if it needs the network.
	firstbootNetwork = "coreos-firstboot-network"
)

// keyfiles returns a node's NetworkManager profiles as members of dir. It leaves out that of the spare
// cards, as an initramfs would wait minutes for one that has a link but no DHCP server.
func keyfiles(c *ignition.Config, dir string) (members []member) {
	for _, e := range c.Entries {
		if path.Dir(e.Name) != distro.FCOS.NetworkFolder || !strings.HasSuffix(e.Name, ".nmconnection") ||
			e.Name == profiles.SpareKeyfile {
			continue
		}
		if data, embedded := e.Contents(); embedded {
			members = append(members, member{path.Join(dir, path.Base(e.Name)), data})
		}
	}
	return members
}
