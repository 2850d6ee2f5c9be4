package export

import (
	"github.com/imgforge/imgforge/boot/media"
	"github.com/imgforge/imgforge/boot/netboot"
	"github.com/imgforge/imgforge/internal/diag"
)

// Warnings returns the risks of exporting a site to dir, where imgforge's own server no longer guards it.
func Warnings(site *netboot.Site, installed Installed, dir string) diag.List {
	warnings := diag.List{diag.Warnf(diag.Pos{File: dir}, "export-keys",
		"ignition/ holds the nodes' private keys, and a master's are the whole cluster's: "+
			"whoever can read it, or fetch from %s, has them", site.URL).
		WithHint("those files have mode 0600: give them to the server's user alone, " +
			"serve them only to the provisioning network, and delete them afterwards")}
	if len(site.Missing) > 0 {
		warnings.Add(diag.Warnf(diag.Pos{File: dir}, "missing-asset",
			"this export is incomplete: machines that need what is not built get no kernel").
			WithHint("build what is missing, and export again"))
	}
	for _, m := range site.Machines {
		if site.Pool != nil && m.Serial != "" && m.UUID == "" && len(m.MACs) == 0 {
			const problem = "%s is known only by its serial number: " +
				"if its firmware pads that with spaces, it boots as a worker of the pool"
			warnings.Add(diag.Warnf(diag.Pos{File: dir}, "export-serial", problem, m.Name).
				WithHint("give the node a `mac` or a `uuid` too"))
		}
	}
	for _, m := range site.Machines {
		if whyWithheld(m, installed) == "" && media.HoldsSecret(m.Boot.Arguments) {
			return append(warnings, diag.Warnf(diag.Pos{File: dir}, "export-keys",
				"a kernel argument of %s is a secret, which whoever can fetch its script has", m.Name).
				WithHint("files with such an argument have mode 0600, like the configs: give them to the server's user too"))
		}
	}
	return warnings
}
