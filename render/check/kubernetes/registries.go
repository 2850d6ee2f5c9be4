package kubernetes

import (
	"path"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/render/check/model"
)

const (
	registriesMain    = "/etc/containers/registries.conf"
	registriesReaders = "CRI-O or podman"
)

func checkRegistries(n *model.Node) {
	files := n.Dir(registriesMain + ".d")
	if main := n.File(registriesMain); main != nil {
		files = append(files, main)
	}
	for _, f := range files {
		switch {
		case f.BuiltIn || !f.Known:
		case path.Ext(f.Real) != ".conf":
			n.Report(diag.Warnf(f.Pos, "no-effect", "%s is ignored: only the drop-ins that end in .conf are read", f.Path).
				WithHint("rename the file"), f.Path)
		default:
			n.ReportAll(validateRegistries(f), f.Path)
			checkSearchRegistries(n, f)
		}
	}
}

// checkSearchRegistries finds a list of registries for short names that the drop-in of CRI-O's package overrides.
func checkSearchRegistries(n *model.Node, f *model.File) {
	const packaged = registriesMain + ".d/crio.conf"
	key, set := lastKey([]*model.File{f}, keyPath("unqualified-search-registries"))
	if !set || slices.Equal(key.items, []string{"docker.io"}) || f.Real >= packaged ||
		n.File(packaged) != nil || n.Exists(packaged) != model.Present {
		return
	}
	n.Report(diag.Warnf(key.Pos, "no-effect",
		"short image names still mean docker.io, as %s from CRI-O's package is read after %s", packaged, f.Path).
		WithHint("write this setting to %s, with `overwrite: true`", packaged), f.Path)
}

func validateRegistries(f *model.File) diag.List {
	findings := validateKeys(f, registriesTable(), registriesReaders, true)
	refuse := func(at diag.Pos, reason, hint string) {
		findings.Add(diag.Errorf(at, "runtime-config", "CRI-O does not start and podman pulls nothing, as %s %s", f.Path, reason).
			WithHint("%s", hint))
	}
	keys := readTOML(f).keys
	isOld := func(k tomlKey) bool { return k.path[0] == "registries" }
	if i := slices.IndexFunc(keys, isOld); i >= 0 {
		const hint = "write `unqualified-search-registries = [...]`, " +
			"and a [[registry]] table with `insecure` or `blocked` for each registry"
		switch {
		case f.Real != registriesMain:
			refuse(keys[i].Pos, "has the old format, which a drop-in may not use", hint)
		case slices.ContainsFunc(keys, func(k tomlKey) bool { return !isOld(k) && registriesTable()[k.path[0]].kind != "" }):
			refuse(keys[i].Pos, "mixes the old format with the new", hint)
		default:
			findings.Add(diag.Warnf(keys[i].Pos, "runtime-config", "%s has the old format, which is deprecated", f.Path).
				WithHint(hint))
		}
	}
	for i, key := range keys {
		switch name := key.name(); {
		case (name == "registry.location" || name == "registry.prefix" || name == "registry.mirror.location") &&
			hasScheme(key.Text),
			name == "unqualified-search-registries" && slices.ContainsFunc(key.items, hasScheme):
			refuse(key.Pos, "names a registry with http:// or https://",
				"write only the host, the port and any path; for plain HTTP set `insecure = true`")
		case (name == "registry" || name == "registry.mirror") &&
			key.kind == "list" && key.header && !hasLocation(name, keys[i+1:]):
			refuse(key.Pos, "has a [["+name+"]] without a location", "add `location = \"HOST\"`")
		}
	}
	return findings
}

func hasScheme(location string) bool {
	return strings.HasPrefix(location, "http://") || strings.HasPrefix(location, "https://")
}

// hasLocation reports whether the keys that follow a table's header say where the registry is.
func hasLocation(table string, keys []tomlKey) bool {
	for _, key := range keys {
		switch name := strings.ToLower(key.name()); {
		case !strings.HasPrefix(name, table+"."):
			return false
		case name == table+".location" && key.Text != "", name == "registry.prefix" && strings.HasPrefix(key.Text, "*."):
			return true
		}
	}
	return false
}
