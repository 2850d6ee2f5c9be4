// Package kmod does the work of depmod(8) for modules that are added to a base's kernel. It reads
// only the added modules, and takes the facts about the base's own modules from the base's index.
package kmod

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/internal/filetree"
)

// Root has a folder of modules for each kernel release.
const Root = "/usr/lib/modules"

// Release returns the release of the base's kernel, as `uname -r` prints it, or "".
// An ostree system has exactly one.
func Release(base filetree.Base) string {
	release := ""
	for name := range base.Entries {
		if strings.HasSuffix(name, "/vmlinuz") && path.Dir(path.Dir(name)) == Root {
			release = max(release, path.Base(path.Dir(name)))
		}
	}
	return release
}

var moduleSuffix = regexp.MustCompile(`\.ko(\.(xz|zst|gz))?$`)

// Locate splits the path of a module that depmod would find into its kernel's
// release and the rest. The release is empty for a module directly in Root.
func Locate(name string) (release, rest string, ok bool) {
	rest, ok = strings.CutPrefix(name, Root+"/")
	if !ok || !moduleSuffix.MatchString(name) {
		return "", "", false
	}
	parts := strings.Split(rest, "/")
	if len(parts) == 1 {
		return "", rest, true
	}
	return parts[0], path.Join(parts[1:]...), !slices.Contains(parts, "build") && !slices.Contains(parts, "source")
}

// moduleName returns the name by which modprobe knows the module in a file.
func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".")
	return strings.ReplaceAll(name, "-", "_")
}
