package ignition

import "slices"

// specialBits are a mode's setuid, setgid and sticky bits.
const specialBits = 0o7000

// Spec is a version of Ignition's config spec, with the version of Butane that translates to it.
type Spec struct{ Ignition, Butane string }

// The specs that a config may be written in.
var (
	spec34 = Spec{"3.4.0", "1.5.0"}
	spec35 = Spec{"3.5.0", "1.6.0"}
	spec36 = Spec{"3.6.0", "1.7.0"}
)

// Needs returns the oldest spec that can express the entry and, if that is newer than 3.4.0, the feature that needs it.
func (e *Entry) Needs() (spec Spec, feature string) {
	if mode, _ := e.Mode(); mode&specialBits != 0 {
		return spec36, "a setuid, setgid or sticky bit"
	}
	if e.Kind() == KindLUKS {
		luks := e.config.Storage.Luks[0]
		if pin := luks.Clevis.Custom.Pin; pin != nil && !slices.Contains([]string{"", "tpm2", "tang", "sss"}, *pin) {
			return spec36, "a Clevis pin other than tpm2, tang and sss"
		}
		if luks.Cex.Enabled != nil {
			return spec35, "`cex`"
		}
	}
	return spec34, ""
}

// spec returns the oldest spec that can express the config. Older releases of Fedora CoreOS
// refuse a newer one, and Matchbox answers anything after 3.4.0 with an empty config.
func (c *Config) spec() Spec {
	newest := spec34
	for _, e := range c.Entries {
		if spec, _ := e.Needs(); spec.Ignition > newest.Ignition {
			newest = spec
		}
	}
	return newest
}
