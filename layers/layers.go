// Package layers holds imgforge's built-in layers. Each is an ordinary layer
// file: copy one into a project's layers/ folder, under the same name, to
// replace it.
package layers

import (
	"embed"
	"io/fs"
)

//go:embed *.yaml
var files embed.FS

// BuiltIn returns the built-in layers, one NAME.yaml each.
func BuiltIn() fs.FS { return files }
