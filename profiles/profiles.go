// Package profiles reads cluster.yaml, profiles and addons, and resolves them into validated nodes. It also holds the
// built-in roles, in the same YAML and Butane that a project's own profiles use, and writes new projects.
//
// [BuiltIn] keeps working in later releases. The other names are for imgforge's own commands, and may change.
package profiles

import (
	"embed"
	"io/fs"
)

//go:embed builtin
var files embed.FS

// BuiltIn returns the built-in profiles (*.yaml), their fragments (*.bu) and
// the scripts that those install. The files change between releases.
func BuiltIn() fs.FS {
	builtin, err := fs.Sub(files, "builtin")
	if err != nil {
		panic(err) // the name is a constant, and valid
	}
	return builtin
}
