// Package layers holds imgforge's built-in layers, in the folder builtin. Each is
// an ordinary layer file: copy one into a project's layers folder, under the same
// name, to replace it.
package layers

import (
	"embed"
	"io/fs"
)

//go:embed builtin/*.yaml
var files embed.FS

// BuiltIn returns the built-in layers, one NAME.yaml each.
func BuiltIn() fs.FS {
	builtIn, _ := fs.Sub(files, "builtin") // fails only for an invalid name
	return builtIn
}
