package layers

import (
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/yamlfile"
)

// From release 45, Fedora CoreOS has ZramDefaults, which turns on swap, and the kubelet
// then refuses to start. The zram generator does not read that file if ZramConfig exists.
const (
	ZramDefaults = "/usr/lib/systemd/zram-generator.conf"
	ZramConfig   = "/etc/systemd/zram-generator.conf"
	// NoZram is a ZramConfig that makes no device.
	NoZram = "# This hides the zram swap that Fedora CoreOS 45 and later turn on, as the kubelet does not start with swap.\n"
)

// ConfiguresZram reports whether the layers have zram settings of their own, which NoZram must not override.
func ConfiguresZram(layers []Layer) bool {
	isConfig := func(path string) bool { return path == ZramConfig || path == ZramDefaults }
	return slices.ContainsFunc(layers, func(l Layer) bool {
		return slices.ContainsFunc(l.Files, func(f File) bool { return isConfig(f.Path) }) ||
			slices.ContainsFunc(l.Downloads, func(d Download) bool { return isConfig(d.Path) }) ||
			slices.ContainsFunc(l.Packages,
				func(p yamlfile.Text) bool { return strings.HasPrefix(p.Value, "zram-generator-defaults") })
	})
}
