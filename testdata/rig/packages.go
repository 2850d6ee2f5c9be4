package rig

import (
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/layers/rpmtest"
)

// isProgram reports whether a packaged file is a program or a library.
func isProgram(f rpmtest.File) bool { return f.Mode.IsRegular() && f.Mode&0o111 != 0 }

// contents fills the fixtures' packages with real programs and libraries.
func (p places) contents() rpmtest.Contents {
	contents := rpmtest.Contents{}
	for _, pkg := range slices.Concat(rpmtest.Kubernetes(KubernetesVersion, arch, nil),
		rpmtest.CRIO(KubernetesVersion, arch, nil), rpmtest.Fedora(arch, nil)) {
		for _, file := range pkg.Files {
			if isProgram(file) {
				contents[file.Path] = p.realFile(file.Path)
			}
		}
	}
	return contents
}

// realFile returns the local file that does the job of a packaged program or library, or "".
func (p places) realFile(packagedPath string) string {
	dir, name := path.Split(packagedPath)
	layered := func(dir string) string { return p.in("layered", dir) }
	if extra := p.extraProgram(name); extra != "" {
		return extra
	}
	switch dir {
	case "/usr/lib64/":
		return findIn([]string{layered(libraryDir)}, strings.TrimSuffix(name, ".0.0"))
	case "/opt/cni/bin/":
		return findIn([]string{p.in("debian", "root/usr/lib/cni")}, name)
	case "/usr/libexec/crio/":
		return findIn([]string{p.in("debian", "root/usr/bin"), p.in("debian", "root/usr/sbin")}, name)
	default:
		return findIn([]string{layered("usr/sbin"), layered("usr/bin"), p.stages["programs"], filepath.Join(p.tools, "bin")},
			name)
	}
}

// AgentPackage is the name of a package like a vendor's, whose folder in /srv belongs to an account of its own.
const AgentPackage = "rig-agent"

var agentPackage = rpmtest.Package{Name: AgentPackage, Files: []rpmtest.File{
	{Path: "/usr/lib/sysusers.d/agent.conf", Content: "u agent - - /srv/agent\n"},
	{Path: "/srv/agent", Mode: fs.ModeDir | 0o750, Owner: "agent", Group: "agent"},
}}

// fedoraPackages returns the node tools and keepalived. Debian's builds load
// more libraries than Fedora's: those come in the package of the program.
func (p places) fedoraPackages() ([]rpmtest.Package, error) {
	packages := rpmtest.Fedora(arch, p.contents())
	provided := func(soname string) bool {
		return slices.ContainsFunc(packages,
			func(p rpmtest.Package) bool { return slices.Contains(p.Provides, soname+"()(64bit)") })
	}
	for i := range packages {
		pkg, libraries := &packages[i], map[string]string{}
		pkg.Files = slices.DeleteFunc(pkg.Files, func(f rpmtest.File) bool { return isProgram(f) && f.Source == "" })
		for _, file := range pkg.Files {
			if !isProgram(file) || path.Dir(file.Path) == "/usr/lib64" {
				continue
			}
			if err := addLibraries(libraries, file.Source, p.in("debian", "root"), p.stages["layered"]); err != nil {
				return nil, err
			}
		}
		if pkg.Name == "keepalived" { // Debian's build reads its options from here
			const options = "/etc/keepalived/keepalived.config-opts"
			pkg.Files = append(pkg.Files, rpmtest.File{Path: options, Source: p.in("layered", options)})
		}
		for _, soname := range slices.Sorted(maps.Keys(libraries)) {
			if strings.HasPrefix(libraries[soname], p.stages["layered"]) && !provided(soname) {
				pkg.Files = append(pkg.Files, rpmtest.File{Path: "/usr/lib64/" + soname, Mode: 0o755, Source: libraries[soname]})
			}
		}
	}
	return packages, nil
}
