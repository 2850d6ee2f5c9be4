package export

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/imgforge/imgforge/boot/netboot"
)

// WebRoot is the folder of a static export that is to be served.
const WebRoot = "www"

// StaticConfigPath is where a static export holds a machine's config, below its URL.
func StaticConfigPath(m *netboot.Machine) string {
	return "ignition/" + cmp.Or(m.Name, m.Role) + ".ign"
}

// Static returns a tree that any file server can serve, and settings for nginx that release each config only to its
// node's address. dir is the folder that the tree will be written to.
func Static(site *netboot.Site, installed Installed, dir string) (Tree, error) {
	web := Tree{}
	web.addAssets(site)
	web.add("boot.ipxe", staticEntry(site))
	for _, m := range site.All() {
		why := whyWithheld(m, installed)
		if why == "" {
			web.addSecret(StaticConfigPath(m), m.Ignition)
		}
		for _, name := range scriptNames(site, m) {
			if why == "" {
				web.addBoot("ipxe/"+name+".ipxe", safeBoot(site, m).Script(), m)
			} else {
				web.add("ipxe/"+name+".ipxe", netboot.LeaveScript(why))
			}
		}
	}
	tree := Tree{}
	for name, file := range web {
		tree[WebRoot+"/"+name] = file
	}
	settings, err := nginxSettings(site, dir+"/"+WebRoot)
	tree.add("nginx.conf", settings)
	return tree, err
}

// safeBoot returns the machine, but with the URL of a kernel that does not exist if one of its assets is missing.
// Otherwise the machine would be installed without its payload.
func safeBoot(site *netboot.Site, m *netboot.Machine) *netboot.Machine {
	if len(m.Missing) > 0 {
		m = new(*m)
		m.Boot.Kernel = site.URL + "/assets/not-built"
	}
	return m
}

// Installed reports whether a machine may be installed, and so needs no installer.
type Installed func(*netboot.Machine) bool

// whyWithheld returns the reason why a machine must not boot from an export, or "" if it may.
func whyWithheld(m *netboot.Machine, installed Installed) string {
	switch {
	case m.Name != "" && installed(m):
		return netboot.ReasonInstalled + ": to start again, export with --reinstall " + m.Name
	case m.Ignition == nil:
		return "it has no mac, uuid or serial"
	}
	return ""
}

// scriptNames returns the names under which the entry script looks for a machine's own.
func scriptNames(site *netboot.Site, m *netboot.Machine) (names []string) {
	if m == site.Pool {
		return []string{"pool"}
	}
	for _, mac := range m.MACs {
		names = append(names, "mac-"+strings.ReplaceAll(mac, ":", "-"))
	}
	if m.UUID != "" {
		names = append(names, "uuid-"+m.UUID, "uuid-"+netboot.OtherByteOrder(m.UUID))
	}
	if m.Serial != "" { // in hex, as it may hold a slash
		names = append(names, fmt.Sprintf("serial-%x", m.Serial))
	}
	return names
}

func nginxSettings(site *netboot.Site, root string) ([]byte, error) {
	base, err := url.Parse(site.URL)
	if err != nil {
		return nil, err
	}
	if strings.ContainsAny(root, "$\n") {
		return nil, fmt.Errorf("nginx cannot be given the folder %q: choose one without a dollar sign or line break", root)
	}
	quote := func(text string) string { return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"` }
	var b strings.Builder
	b.WriteString("# Written by imgforge export. Include it in a server block.\n")
	fmt.Fprintf(&b, "location %s {\n    alias %s;\n    autoindex off;\n    sendfile on;\n}\n",
		quote(base.Path+"/"), quote(root+"/"))
	// A config that a later export adds must stay unreachable until nginx has read the new settings.
	fmt.Fprintf(&b, "location ^~ %s {\n    deny all;\n}\n", quote(base.Path+"/ignition/"))
	for _, m := range site.All() {
		config := "/" + StaticConfigPath(m)
		fmt.Fprintf(&b, "location = %s {\n    alias %s;\n", quote(base.Path+config), quote(root+config))
		for _, address := range m.Addresses {
			fmt.Fprintf(&b, "    allow %s;\n", address)
		}
		if len(m.Addresses) > 0 {
			b.WriteString("    deny all;\n")
		}
		b.WriteString("}\n")
	}
	return []byte(b.String()), nil
}
