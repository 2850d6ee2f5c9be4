// Package export writes a site as files for other servers: any web server, Matchbox or dnsmasq.
//
// This package is for imgforge's own commands, and may change in any release.
package export

import (
	"maps"
	"slices"

	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/boot/netboot"
)

// File is one file of a tree.
type File struct {
	netboot.Asset
	Secret bool
}

// Tree holds files by their paths.
type Tree map[string]File

func (t Tree) add(name string, data []byte) { t[name] = File{Asset: netboot.Asset{Data: data}} }

func (t Tree) addSecret(name string, data []byte) { t[name] = File{netboot.Asset{Data: data}, true} }

// addBoot adds a file that holds a machine's kernel arguments. The file is a secret if one of the arguments is.
func (t Tree) addBoot(name string, data []byte, m *netboot.Machine) {
	t[name] = File{netboot.Asset{Data: data}, media.HoldsSecret(m.Boot.Arguments)}
}

func (t Tree) addAssets(site *netboot.Site) {
	for name, asset := range site.Assets {
		t["assets/"+name] = File{Asset: asset}
	}
}

// Names returns the paths in order.
func (t Tree) Names() []string { return slices.Sorted(maps.Keys(t)) }
