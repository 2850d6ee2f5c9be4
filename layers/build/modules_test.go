package build

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"

	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/kmod/kmodtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

const (
	kernel    = "6.19.3-200.fc44.x86_64"
	kernelDir = "/usr/lib/modules/" + kernel + "/"
)

// withModules returns a project that adds a module from a package and one from a file, each of which needs the one before.
func withModules(t *testing.T) *project {
	p := newProject(t, upstreamtest.Options{})
	p.extendBase(
		upstreamtest.Member{Name: kernelDir[1:] + "vmlinuz"},
		upstreamtest.Member{Name: kernelDir[1:] + "kernel/udp.ko",
			Content: string(kmodtest.Module{Release: kernel, Exports: []string{"udp_send"}}.Bytes())},
		upstreamtest.Member{Name: kernelDir[1:] + "modules.dep", Content: "kernel/udp.ko:\n"},
		upstreamtest.Member{Name: kernelDir[1:] + "modules.symbols", Content: "alias symbol:udp_send udp\n"})
	sctp := kmodtest.Module{Release: kernel, Imports: []string{"udp_send"}, Exports: []string{"sctp_send"}}
	extra := owning("modules-extra", "/lib/modules/"+kernel+"/kernel/sctp.ko.gz", string(upstreamtest.Gzip(sctp.Bytes())))
	extra.Scripts = map[string]string{"post": "/sbin/depmod -a " + kernel}
	p.write("layers/site.ko",
		string(kmodtest.Module{Release: kernel, Imports: []string{"sctp_send"}, Info: []string{"alias=pci:v1234d*"}}.Bytes()))
	p.site("packages: [modules-extra]\nfiles: [{path: "+kernelDir+"extra/site.ko, local: site.ko}]", extra)
	return p
}

func TestModulesAreIndexed(t *testing.T) {
	t.Parallel()
	p := withModules(t)
	const want = "kernel/udp.ko:\nkernel/sctp.ko.gz: kernel/udp.ko\nextra/site.ko: kernel/sctp.ko.gz kernel/udp.ko\n"
	if got := flatten(p.build(""))[kernelDir+"modules.dep"].text; got != want {
		t.Errorf("the image's modules.dep is %q", got)
	}
	file := must(os.Open(p.build(imagerecord.Extension).Path))
	defer file.Close()
	if got, err := fs.ReadFile(must(erofs.Open(file)), kernelDir[1:]+"modules.dep"); string(got) != want {
		t.Errorf("the extension's modules.dep is %q, %v", got, err)
	}
	isUnit := func(e imagerecord.EtcEntry) bool { return strings.HasSuffix(e.Path, ".wants/imgforge-modules.service") }
	if !slices.ContainsFunc(p.artifact("worker", imagerecord.Extension).Etc, isUnit) {
		t.Error("nothing loads the modules once the extension is merged")
	}
}

func TestModulesMustFitTheKernel(t *testing.T) {
	t.Parallel()
	p := withModules(t)
	p.write("layers/site.ko", string(kmodtest.Module{Release: "6.1.0"}.Bytes()))
	p.refuses("", "site.yaml:3:", "site.ko was built for Linux 6.1.0, but the base's kernel is "+kernel)
	p.write("layers/site.ko", "text")
	p.refuses("", "site.ko is no usable kernel module: it is not an ELF file")
	p.site("files: [{path: /lib/modules/6.1.0/site.ko, local: site.ko}]")
	p.refuses("", "layer site has the module /usr/lib/modules/6.1.0/site.ko, but the base's kernel is "+kernel)
}
