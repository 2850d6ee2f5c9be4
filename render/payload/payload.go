// Package payload writes the Butane that brings the kubelet and the runtime to a
// node, in whichever way its role chose.
package payload

import "github.com/imgforge/imgforge/layers"

// Inputs are what a fragment needs beyond the project.
type Inputs struct {
	OutDir string // holds images/ROLE.json
	// ExtensionURL is the folder from which nodes fetch ROLE.sysext.raw. If it is
	// empty, os.extensionURL is used. A file:// URL is a folder on the boot medium.
	ExtensionURL string
}

// Fragment returns a Butane config to merge before everything else
// in the role, or nil if the payload needs none. It never uses the network.
func Fragment(spec layers.Spec, role layers.Role, in Inputs) ([]byte, error) {
	switch role.Payload {
	case layers.PayloadExtension:
		return extensionFragment(spec, role, in)
	case layers.PayloadDownload:
		return downloadFragment(spec, role)
	}
	return nil, nil // an image holds all of it
}
