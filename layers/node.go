package layers

import (
	"io/fs"

	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// CNIDir is where a node finds the CNI plugins that its payload brings.
const CNIDir = filetree.CNIDir

// ExtensionName is the system extension's name on a node, where its file must be ExtensionName.raw.
const ExtensionName = "imgforge"

// Permissions returns a file's mode as chmod and Ignition write it, with the setuid, setgid and sticky bits.
func Permissions(mode fs.FileMode) uint32 { return filetree.Entry{Mode: mode}.Permissions() }
