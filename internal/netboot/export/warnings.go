package export

import (
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/netboot"
)

// Warnings say what a site loses when it is exported to dir.
func Warnings(site *netboot.Site, installed Installed, dir string) diag.List {
	warnings := diag.List{diag.Warnf(diag.Pos{File: dir}, "export-keys", "ignition/ holds the nodes' private keys, and a master's are the whole cluster's: whoever can read it, or fetch from %s, has them", site.URL).
		WithHint("those files have mode 0600: give them to the server's user alone, serve them only to the provisioning network, and delete them afterwards")}
	if len(site.Missing) > 0 {
		warnings.Add(diag.Warnf(diag.Pos{File: dir}, "missing-asset", "this export is incomplete: machines that need what is not built get no kernel").WithHint("build what is missing, and export again"))
	}
	for _, m := range site.Machines {
		if m.Install && withheld(m, installed) == "" {
			return append(warnings, diag.Warnf(diag.Pos{File: dir}, "export-reinstalls", "%s, like each node with disks.install, is erased and installed EVERY time that it boots from this export", m.Name).
				WithHint("put the disk before the network in its boot order, and remove it from the export once it is installed"))
		}
	}
	return warnings
}
