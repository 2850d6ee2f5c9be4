package netboot

// These reasons say why a machine is not booted, or not given its config. Journals store the text, so it must not change.
const (
	ReasonUnknown   = "unknown machine"
	ReasonInstalled = "already installed"
	ReasonReleased  = "config already released"
	ReasonClosed    = "release window closed"
	ReasonAddress   = "not the node's address"
	ReasonLive      = "a live node needs --release always"
)

// These reasons mark a special case of an event.
const (
	// ReasonUnlessInstalled marks a reinstall that releases the config again but erases no installation.
	ReasonUnlessInstalled = "unless installed"
	// ReasonKept marks the report of an installer that left the disk alone.
	ReasonKept = "its disk held an installation, which was kept"
)

// Advice returns a reason with what the user can do about it.
func Advice(reason, node string) string {
	switch reason {
	case ReasonUnknown:
		return reason + ": list it in cluster.yaml"
	case ReasonReleased:
		return reason + ": if its install failed, run `imgforge serve reinstall " + node + " --unless-installed`"
	case ReasonInstalled, ReasonKept:
		return reason + ": to start again, run `imgforge serve reinstall " + node + "`"
	case ReasonClosed:
		return reason + ": run `imgforge serve open`"
	case ReasonAddress:
		return reason + ": behind a proxy, serve with --trusted-proxy or --any-address"
	}
	return reason
}
