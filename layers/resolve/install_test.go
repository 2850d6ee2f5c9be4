package resolve

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// warnings locks, and returns what the user is told.
func (p *project) warnings() string {
	p.t.Helper()
	var told diag.List
	if _, _, err := Lock(p.t.Context(), p.spec, p.client, Options{Warn: func(l diag.List) { told = l }}); err != nil {
		p.t.Fatal(err)
	}
	return told.Error()
}

// rebase releases a base with those packages, and with a kernel.
func (p *project) rebase(packages ...rpmtest.Package) {
	layers, _ := upstreamtest.Image("amd64", nil,
		upstreamtest.Tar(upstreamtest.Member{Name: "usr/lib/modules/6.19/vmlinuz"})).Layers()
	base, err := mutate.AppendLayers(p.BaseImage(packages...), layers...)
	if err != nil {
		p.t.Fatal(err)
	}
	p.AddRelease("44.20260801.3.0", base)
}

func wantAll(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, words := range want {
		if !strings.Contains(got, words) {
			t.Errorf("want %q in:\n%s", words, got)
		}
	}
}

func TestLockWarnsOfScriptletsWhereTheyArePulledIn(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.rebase(rpmtest.Package{Name: "policy", Requires: []string{"(glue if tools)"}})
	p.SetRepository(p.UpdatesURL(), p.OSKey,
		rpmtest.Package{Name: "first", Requires: []string{"(disks-selinux if absent)"}},
		rpmtest.Package{Name: "disks", Requires: []string{"libdisks"}},
		rpmtest.Package{Name: "libdisks", Requires: []string{"(disks-selinux if policy)"}},
		rpmtest.Package{Name: "disks-selinux", Files: []rpmtest.File{{Path: "/usr/share/selinux/disks.pp"}},
			Scripts: map[string]string{"post": "semodule -i x"}},
		rpmtest.Package{Name: "tools",
			Scripts: map[string]string{"post": "alternatives --install /usr/bin/t t /usr/bin/tools 1"}},
		rpmtest.Package{Name: "glue", Scripts: map[string]string{"post": "setup"}})
	const layer = "packages:\n- first\n- disks\n- tools\n"
	p.site(layer)
	wantAll(t, p.warnings(), "site.yaml:4:3: warning: `build` will stop here: disks-selinux-1-1.x86_64, which disks needs,",
		"ignoreScriptlets: [disks-selinux]",
		"loses the SELinux module /usr/share/selinux/disks.pp",
		"site.yaml:5:3: warning: `build` will stop here: glue-1-1.x86_64, which tools needs,")
	equal(t, named(p.lock(), "tools").Brings.Programs["/usr/bin"], "t")

	p.site(layer + "- libdisks\nignoreScriptlets: [disks-selinux, glue]")
	equal(t, p.warnings(), "")
}

func TestConflictNamesTheBasesPackageOnce(t *testing.T) {
	files := func(content string) []rpmtest.File {
		return []rpmtest.File{
			{Path: "/usr/sbin/mount.nfs", Content: content},
			{Path: "/usr/bin/showmount", Content: content}, {Path: "/etc/nfs.conf", Content: "same"},
		}
	}
	p := newProject(t, upstreamtest.Options{}, "site")
	p.rebase(rpmtest.Package{Name: "nfs-small", Files: files("small")})
	p.SetRepository(p.UpdatesURL(), p.OSKey,
		rpmtest.Package{Name: "nfs", Files: files("whole"), Scripts: map[string]string{"pre": "setup"}})
	p.site("packages: [nfs]")
	_, _, err := Lock(t.Context(), p.spec, p.client, Options{})
	wantFault(t, err, "nfs-1-1.x86_64 conflicts with the base's package nfs-small-1-1.x86_64, "+
		"which has a different /usr/bin/mount.nfs (one of 2 such files)")
	equal(t, strings.Count(err.Error(), "error:"), 1)
}

func TestLockKnowsTheKernel(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	p.rebase(rpmtest.Package{Name: "kernel"})
	p.SetRepository(p.UpdatesURL(), p.OSKey,
		rpmtest.Package{Name: "kmod-a", Files: []rpmtest.File{{Path: "/lib/modules/6.1/extra/a.ko.xz"}}})
	p.site("packages: [kmod-a]")
	p.refuses("kmod-a-1-1.x86_64 has the module /lib/modules/6.1/extra/a.ko.xz, but the base's kernel is 6.19")
	p.site("files: [{path: /usr/lib/modules/6.1/a.ko, inline: x}, {path: /usr/lib/modules/6.19/b.ko, inline: x}]")
	got := p.warnings()
	wantAll(t, got, "layer site has the module /usr/lib/modules/6.1/a.ko, but the base's kernel is 6.19")
	equal(t, strings.Count(got, "warning:"), 1)
}

func TestMissingArchiveHidesNothing(t *testing.T) {
	p := newProject(t, upstreamtest.Options{}, "site")
	if err := os.RemoveAll(p.Path(p.ArchiveURL())); err != nil {
		t.Fatal(err)
	}
	p.rebase(rpmtest.Package{Name: "lib"})
	p.SetRepository(p.UpdatesURL(), p.OSKey, rpmtest.Package{Name: "tool"},
		rpmtest.Package{Name: "tool", Version: "2", Requires: []string{"lib >= 2"}},
		rpmtest.Package{Name: "lib", Version: "2"})
	p.site("packages: [tol]")
	p.refuses("cannot add tol")
	p.refuses("updates-archive cannot be read")

	p.site("packages: [tool]")
	wantAll(t, p.warnings(), "updates-archive cannot be read")
	equal(t, named(p.lock(), "tool").Version, "1-1")
}
