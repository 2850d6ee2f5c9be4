package build

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// offering returns a package whose program /usr/bin/NAME is an alternative for command.
func offering(name, command, priority string) rpmtest.Package {
	p := owning(name, "/usr/bin/"+name, name)
	p.Files = append(p.Files, rpmtest.File{Path: "/usr/bin/" + command, Ghost: true},
		rpmtest.File{Path: "/usr/share/" + name + ".1", Content: name + " manual"})
	p.Scripts = map[string]string{"post": strings.NewReplacer("CMD", command, "NAME", name).Replace(
		"alternatives --install /usr/sbin/CMD CMD /usr/sbin/NAME " + priority +
			" --follower /usr/share/CMD.1 CMD-man /usr/share/NAME.1")}
	return p
}

func TestAlternatives(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	var members []upstreamtest.Member
	for _, command := range []string{"fw", "ed"} {
		members = append(members,
			upstreamtest.Member{Name: "usr/bin/" + command, Link: "/etc/alternatives/" + command},
			upstreamtest.Member{Name: "etc/alternatives/" + command, Link: "/usr/bin/stock"},
			upstreamtest.Member{Name: "etc/alternatives-admindir/" + command,
				Content: "auto\n/usr/bin/" + command + "\n\n/usr/bin/stock\n10\n"})
	}
	p.extendBase(members...)
	linker := offering("ld.bfd", "ld", "1") // it ships the command as a file, and then replaces that
	linker.Files[1] = rpmtest.File{Path: "/usr/bin/ld", HardLink: "/usr/bin/ld.bfd"}
	linker.Scripts["post"] = "rm -f /usr/bin/ld\n" + linker.Scripts["post"]
	p.site("packages: [cat-a, cat-b, cat-c, old-fw, new-ed, ld.bfd, own]\nfiles: [{path: /usr/bin/mine, link: elsewhere}]",
		linker, offering("own", "mine", "1"), offering("cat-a", "nc", "5"), offering("cat-b", "nc", "20"),
		offering("cat-c", "nc", "7"), offering("old-fw", "fw", "10"), offering("new-ed", "ed", "11"))

	files := flatten(p.build(""))
	for name, want := range map[string]string{
		"/usr/bin/nc": "/etc/alternatives/nc", "/etc/alternatives/nc": "/usr/sbin/cat-b",
		"/usr/share/nc.1": "/etc/alternatives/nc-man", "/etc/alternatives/nc-man": "/usr/share/cat-b.1",
		"/etc/alternatives/fw": "/usr/bin/stock", "/etc/alternatives/ed": "/usr/sbin/new-ed",
		"/usr/bin/ld": "/etc/alternatives/ld", "/usr/bin/mine": "elsewhere",
	} {
		if f := files[name]; f.Header == nil || f.Linkname != want {
			t.Errorf("%s: want a link to %s, got %+v", name, want, f.Header)
		}
	}
	if got := files["/usr/bin/ld.bfd"].text; got != "ld.bfd" {
		t.Errorf("the hard link of a removed file holds %q", got)
	}
	want := "auto\n/usr/bin/fw\nfw-man\n/usr/share/fw.1\n\n/usr/bin/stock\n10\n\n/usr/sbin/old-fw\n10\n/usr/share/old-fw.1\n"
	if got := files["/etc/alternatives-admindir/fw"].text; got != want {
		t.Errorf("the state is %q", got)
	}

	p.build(imagerecord.Extension)
	links := map[string]string{}
	for _, e := range p.artifact("worker", imagerecord.Extension).Etc {
		links[e.Path] = e.Target
	}
	if links["/etc/alternatives/nc"] != "/usr/sbin/cat-b" || links["/etc/alternatives/ed"] != "/usr/sbin/new-ed" {
		t.Errorf("an extension's config would hold %q", links)
	}
}

func TestShellsAndEdits(t *testing.T) {
	t.Parallel()
	shell := func(name string) rpmtest.Package {
		p := owning(name, "/etc/"+name+".conf", "#USER=root\n")
		p.Scripts = map[string]string{"post": "for s in /bin/sh /bin/both /bin/" +
			name + "; do grep -qx $s /etc/shells || echo $s >> /etc/shells; done\n" +
			"sed -i 's/^#USER=.*/USER=" + name + "-daemon/' /etc/" + name + ".conf"}
		return p
	}
	p := newProject(t, upstreamtest.Options{})
	p.extendBase(upstreamtest.Member{Name: "etc/shells", Content: "# shells\n/bin/sh\n"})
	p.site("packages: [a, b]", shell("a"), shell("b"))
	files := flatten(p.build(""))
	for name, want := range map[string]string{"/etc/shells": "# shells\n/bin/sh\n/bin/both\n/bin/a\n/bin/b\n",
		"/etc/b.conf": "USER=b-daemon\n"} {
		if got := files[name].text; got != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
}

func TestBuiltInLayersTakeAnyScriptletOfKubeletAndCRIO(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	version := p.spec.KubernetesVersion
	crioURL := "https://download.opensuse.org/repositories/isv:/cri-o:/stable:/v" +
		version[:strings.LastIndexByte(version, '.')] + "/rpm/"
	for url, packages := range map[string][]rpmtest.Package{
		upstreamtest.KubernetesURL(version): rpmtest.Kubernetes(version, "x86_64", nil),
		crioURL:                             rpmtest.CRIO(version, "x86_64", nil),
	} {
		for i := range packages {
			if packages[i].Scripts != nil {
				packages[i].Scripts = map[string]string{"post": "/usr/sbin/migrate-from-sysv " + packages[i].Name}
			}
		}
		p.upstream.SetRepository(url, p.upstream.VendorKey, packages...)
	}
	if files := flatten(p.build("")); files["/usr/bin/kubelet"].Header == nil || files["/usr/bin/crio"].Header == nil {
		t.Error("the programs are missing")
	}
}
