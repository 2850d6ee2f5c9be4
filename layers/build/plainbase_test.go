package build

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

func (p *project) releasePlainBase(layers int) {
	p.upstream.Base = p.upstream.PlainBaseImage(layers, rpmtest.Base(p.upstream.Arch)...)
	p.upstream.AddRelease("44.20260817.1.1", p.upstream.Base)
}

func TestAPlainBaseOf400Layers(t *testing.T) {
	t.Parallel()
	chunked, p := newProject(t, upstreamtest.Options{}), newProject(t, upstreamtest.Options{})
	p.releasePlainBase(400)
	result := p.build(imagerecord.OCI)
	if warnings := result.Warnings.Error(); strings.Contains(warnings, "not-bootable") ||
		strings.Contains(warnings, "too-many-layers") {
		t.Error(warnings)
	}
	layers := must(openImage(result).Manifest()).Layers
	if !slices.EqualFunc(layers[:400], must(p.upstream.Base.Manifest()).Layers,
		func(a, b v1.Descriptor) bool { return a.Digest == b.Digest }) {
		t.Error("the image does not start with the base's layers")
	}
	// The role's own layers hold the same, so the lock found the same packages in the base.
	want, got := flatten(chunked.build(imagerecord.OCI)), flatten(result)
	for path, f := range want {
		if other, ok := got[path]; !ok || other.Typeflag != f.Typeflag ||
			other.text != f.text && !strings.HasSuffix(path, "/rpmdb.sqlite") {
			t.Errorf("%s differs from that on an ostree container", path)
		}
	}
	if database := got["/usr/share/rpm/rpmdb.sqlite"].text; !strings.Contains(database, "glibc") ||
		!strings.Contains(database, "kubelet") {
		t.Error("the RPM database lacks the base's packages or the role's")
	}

	file := must(os.Open(p.build(imagerecord.Extension).Path))
	defer file.Close()
	extension := must(erofs.Open(file))
	for name, want := range map[string]string{
		"usr/lib/extension-release.d/extension-release.imgforge": "VERSION_ID=44\n",
		"usr/bin/kubelet": want["/usr/bin/kubelet"].text,
	} {
		if got, err := fs.ReadFile(extension, name); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
}

func TestTooManyLayersForPodman(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.releasePlainBase(495)
	if warnings := p.build(imagerecord.OCI).Warnings.Error(); !strings.Contains(warnings, "501 layers, 495 of them the base's") {
		t.Error(warnings)
	}
}
