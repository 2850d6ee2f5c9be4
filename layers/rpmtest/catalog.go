package rpmtest

import (
	"io/fs"
	"os/exec"
	"path"
	"slices"
	"strings"
)

// Contents maps a packaged path to the local file that fills it. Any other
// program is a script that prints its name.
type Contents map[string]string

// RealContents returns the kubelet, ethtool and ipset of this machine.
func RealContents(t T) Contents {
	t.Helper()
	c := Contents{}
	for _, packaged := range []string{"/usr/bin/kubelet", "/usr/sbin/ethtool", "/usr/sbin/ipset"} {
		local, err := exec.LookPath(path.Base(packaged))
		if err != nil {
			local, err = exec.LookPath(packaged) // a user's PATH may lack sbin
		}
		must(t, err)
		c[packaged] = local
	}
	return c
}

// files makes a File of each entry. A folder ends in "/", a program in "*", a link has
// " -> ", and what is in /etc is configuration.
func (c Contents) files(entries ...string) []File {
	var files []File
	for _, entry := range entries {
		name, link, _ := strings.Cut(entry, " -> ")
		f := File{Path: strings.TrimRight(name, "/*"), Link: link}
		switch {
		case link != "":
		case strings.HasSuffix(name, "/"):
			f.Mode = fs.ModeDir
		case strings.HasSuffix(name, "*"):
			f.Mode, f.Content = 0o755, "#!/bin/sh\necho "+path.Base(f.Path)+"\n"
		case strings.HasSuffix(name, ".service"):
			program := strings.TrimSuffix(path.Base(name), ".service")
			f.Content = "[Service]\nExecStart=/usr/bin/" + program + "\n\n[Install]\nWantedBy=multi-user.target\n"
		case strings.HasSuffix(name, ".json"):
			f.Content, f.Config = `{"default": [{"type": "insecureAcceptAnything"}]}`+"\n", true
		default:
			f.Content = "# " + name + "\n"
			f.Config, f.Doc = strings.HasPrefix(name, "/etc/"), strings.HasPrefix(name, "/usr/share/doc/")
		}
		f.Source = c[f.Path]
		files = append(files, f)
	}
	return files
}

const updateHelper = "/usr/lib/systemd/systemd-update-helper"

// fedoraUnitScripts do what Fedora's %systemd_post and %systemd_preun do.
func fedoraUnitScripts(unit string) map[string]string {
	script := func(count, verb string) string {
		return "if [ $1 -eq " + count + ` ] && [ -x "` + updateHelper +
			"\" ]; then \n    " + updateHelper + " " + verb + " " + unit + " || : \nfi"
	}
	return map[string]string{"post": script("1", "install-system-units"), "preun": script("0", "remove-system-units")}
}

// suseUnitScripts do the same in the manner of openSUSE.
func suseUnitScripts(unit string) map[string]string {
	script := func(verb string) string {
		return "if [ -x " + updateHelper + " ]; then\n\t" + updateHelper + " " + verb + " " + unit + " || :\nfi"
	}
	return map[string]string{"post": script("install-system-units"), "preun": script("remove-system-units")}
}

func published(arch, release, license string, packages ...Package) []Package {
	for i := range packages {
		packages[i].Arch, packages[i].Release, packages[i].License = arch, release, license
	}
	return packages
}

// Kubernetes returns packages shaped like those of the Kubernetes project.
func Kubernetes(version, arch string, c Contents) []Package {
	minor := version[:max(strings.LastIndexByte(version, '.'), 0)]
	plugins := []string{"/opt/cni/", "/opt/cni/bin/", "/opt/cni/bin/LICENSE", "/etc/cni/", "/etc/cni/net.d/"}
	for _, name := range []string{"bridge", "firewall", "host-local", "loopback", "portmap"} {
		plugins = append(plugins, "/opt/cni/bin/"+name+"*")
	}
	return published(arch, "150500.1.1", "Apache-2.0",
		Package{
			Name: "kubelet", Version: version, Scripts: suseUnitScripts("kubelet.service"),
			Requires: []string{"/bin/sh", "iptables >= 1.4.21", "kubernetes-cni >= 1.2.0", "util-linux"},
			Files: c.files("/usr/bin/kubelet*", "/usr/lib/systemd/system/kubelet.service",
				"/var/lib/kubelet/", "/etc/kubernetes/",
				"/etc/kubernetes/manifests/", "/etc/sysconfig/kubelet", "/usr/share/doc/packages/kubelet/README.md"),
		},
		Package{Name: "kubeadm", Version: version, Files: c.files("/usr/bin/kubeadm*",
			"/usr/lib/systemd/system/kubelet.service.d/", "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf")},
		Package{Name: "kubectl", Version: version, Files: c.files("/usr/bin/kubectl*")},
		Package{Name: "kubernetes-cni", Version: "1.7.1", Files: c.files(plugins...)},
		Package{Name: "cri-tools", Version: minor + ".0", Files: c.files("/usr/bin/crictl*")})
}

// CRIO returns a package shaped like that of the CRI-O project.
func CRIO(version, arch string, c Contents) []Package {
	return published(arch, "150500.1.1", "Apache-2.0", Package{
		Name: "cri-o", Version: version, Requires: []string{"/bin/sh", "iptables", "systemd"},
		Scripts: suseUnitScripts("crio.service"),
		Files: c.files("/usr/bin/crio*", "/usr/bin/pinns*", "/usr/libexec/", "/usr/libexec/crio/", "/usr/libexec/crio/conmon*",
			"/usr/libexec/crio/conmonrs*", "/usr/libexec/crio/crun*",
			"/usr/libexec/crio/runc*", "/usr/lib/systemd/system/crio.service",
			"/etc/cni/", "/etc/cni/net.d/", "/etc/cni/net.d/10-crio-bridge.conflist.disabled", "/etc/containers/",
			"/etc/containers/registries.conf.d/", "/etc/containers/registries.conf.d/crio.conf", "/etc/crictl.yaml", "/etc/crio/",
			"/etc/crio/crio.conf.d/", "/etc/crio/crio.conf.d/10-crio.conf", "/etc/crio/policy.json", "/etc/sysconfig/",
			"/etc/sysconfig/crio", "/var/lib/crio/"),
	})
}

func sonames(names ...string) (deps []string) {
	for _, name := range names {
		deps = append(deps, name+"()(64bit)")
	}
	return deps
}

func (c Contents) library(name, version, soname string, needs ...string) Package {
	return Package{
		Name: name, Version: version, Provides: sonames(soname), Requires: sonames(append(needs, "libc.so.6")...),
		Files: c.files("/usr/lib64/"+soname+".0.0*", "/usr/lib64/"+soname+" -> "+soname+".0.0"),
	}
}

// Fedora returns packages shaped like Fedora's node tools and keepalived, with
// the libraries that Fedora CoreOS lacks. Programs are in /usr/sbin, as before
// Fedora 42, so that they must be moved.
func Fedora(arch string, c Contents) []Package {
	const libc, mnl = "libc.so.6", "libmnl.so.0"
	withUnit := []string{"/bin/sh", "systemd"}
	return published(arch, "1.fc44", "GPL-2.0-only",
		Package{Name: "ethtool", Epoch: "2", Version: "6.15", Requires: sonames(libc, mnl), Files: c.files("/usr/sbin/ethtool*")},
		Package{Name: "socat", Version: "1.8.0.3", Requires: sonames(libc),
			Files: c.files("/usr/bin/socat1*", "/usr/bin/socat -> socat1")},
		Package{
			Name: "ipset", Version: "7.24", Requires: append(sonames(libc, "libipset.so.13"), "ipset-libs = 7.24-1.fc44"),
			Files:   c.files("/usr/sbin/ipset*", "/usr/sbin/ipset-translate -> ipset"),
			Scripts: map[string]string{"preun": "rmmod xt_set"},
		},
		c.library("ipset-libs", "7.24", "libipset.so.13", mnl),
		Package{
			Name: "conntrack-tools", Version: "1.4.9", Provides: []string{"conntrack = 1.0-1"},
			Obsoletes: []string{"conntrack < 1.0-1"},
			Requires: slices.Concat(withUnit, sonames(libc, mnl, "libnetfilter_conntrack.so.3", "libnetfilter_cthelper.so.0",
				"libnetfilter_cttimeout.so.1", "libnetfilter_queue.so.1")),
			Files: c.files("/usr/sbin/conntrack*", "/usr/sbin/conntrackd*", "/usr/sbin/nfct*", "/etc/conntrackd/",
				"/etc/conntrackd/conntrackd.conf", "/usr/lib/systemd/system/conntrackd.service"),
			Scripts: fedoraUnitScripts("conntrackd.service"),
		},
		c.library("libnetfilter_cthelper", "1.0.1", "libnetfilter_cthelper.so.0", mnl),
		c.library("libnetfilter_cttimeout", "1.0.1", "libnetfilter_cttimeout.so.1", mnl),
		c.library("libnetfilter_queue", "1.0.5", "libnetfilter_queue.so.1", mnl),
		Package{
			Name: "keepalived", Version: "2.2.8", Requires: slices.Concat(withUnit, sonames(libc, mnl, "libnetsnmpagent.so.40")),
			Files: c.files("/usr/sbin/keepalived*", "/etc/keepalived/",
				"/etc/keepalived/keepalived.conf", "/etc/sysconfig/keepalived",
				"/usr/libexec/keepalived/", "/usr/lib/systemd/system/keepalived.service"),
			Scripts: fedoraUnitScripts("keepalived.service"),
		},
		c.library("net-snmp-agent-libs", "5.9.4", "libnetsnmpagent.so.40", "libnetsnmp.so.40"),
		c.library("net-snmp-libs", "5.9.4", "libnetsnmp.so.40"))
}

// Base returns what the other packages need from Fedora CoreOS. Unlike it, this
// has no ethtool and no socat, so that they get added.
func Base(arch string) []Package {
	var c Contents
	return published(arch, "1.fc44", "MIT",
		Package{Name: "setup", Version: "2.15.0", Provides: []string{"user(root)", "group(root)"}, Files: []File{
			{Path: "/etc/passwd", Content: "root:x:0:0:Super User:/root:/bin/bash\n", Config: true},
			{Path: "/etc/group", Content: "root:x:0:\n", Config: true},
		}},
		Package{Name: "fedora-release-coreos", Version: "44",
			Provides: []string{"system-release(releasever) = 44"}, Files: []File{
				{Path: "/usr/lib/os-release", Content: "NAME=\"Fedora Linux\"\nID=fedora\nVERSION_ID=44\nVARIANT_ID=coreos\n"},
				{Path: "/etc/os-release", Link: "../usr/lib/os-release"},
			}},
		Package{Name: "glibc", Version: "2.43", Provides: append(sonames("libc.so.6"), "/sbin/ldconfig"),
			Files: c.files("/usr/bin/ldconfig*")},
		Package{Name: "bash", Version: "5.3.9", Provides: []string{"/bin/sh"},
			Files: c.files("/usr/bin/bash*", "/usr/bin/sh -> bash")},
		Package{Name: "systemd", Version: "259", Files: c.files("/usr/bin/systemctl*", "/usr/lib/systemd/system/")},
		Package{Name: "util-linux", Version: "2.41", Files: c.files("/usr/bin/nsenter*")},
		Package{Name: "iptables-nft", Version: "1.8.11",
			Provides: []string{"iptables = 1.8.11"}, Files: c.files("/usr/bin/iptables-nft*")},
		c.library("libmnl", "1.0.5", "libmnl.so.0"),
		c.library("libnetfilter_conntrack", "1.1.1", "libnetfilter_conntrack.so.3", "libmnl.so.0"))
}
