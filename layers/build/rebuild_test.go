package build

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/preload"
	"github.com/imgforge/imgforge/layers/rpmtest"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// flip changes one byte, and hides that as well as a user can.
func flip(name string) error {
	info, data := must(os.Stat(name)), must(os.ReadFile(name))
	data[len(data)/2] ^= 1
	return errors.Join(os.WriteFile(name, data, 0o644), os.Chtimes(name, info.ModTime(), info.ModTime()))
}

func TestRebuildMendsOutputs(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	for _, format := range imagerecord.Formats {
		p.build(format)
	}
	want, images := outputs(p.out), imagerecord.Dir(p.out)
	for _, format := range imagerecord.Formats {
		files := p.artifact("worker", format).Files
		for i, file := range []imagerecord.File{files[0], files[len(files)/2], files[len(files)-1]} {
			if !p.build(format).Unchanged {
				t.Errorf("%s was built again for nothing", format)
			}
			must(0, []func(string) error{flip, os.Remove, flip}[i](filepath.Join(images, file.Path)))
			if result := p.build(format); result.Unchanged || result.Repaired != file.Path || !maps.Equal(outputs(p.out), want) {
				t.Errorf("after damage to %s: %+v", file.Path, result)
			}
		}
	}
	must(0, os.WriteFile(imagerecord.Path(p.out, "worker"), []byte("{"), 0o644))
	must(0, os.WriteFile(filepath.Join(must(atomicfile.TempDir(images)), "left by a kill"), nil, 0o644))
	for _, format := range imagerecord.Formats {
		p.build(format)
	}
	if !maps.Equal(outputs(p.out), want) {
		t.Errorf("after damage to the record: %q", outputs(p.out))
	}
}

func TestUnchangedRebuildNeedsNoCache(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.build("")
	p.client = p.upstream.Client()
	p.upstream.Requests()
	if result := p.build(""); !result.Unchanged || len(p.upstream.Requests()) > 0 {
		t.Errorf("got %+v", result)
	}
}

func TestEveryInputCausesARebuild(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	file := func(keys string) func() {
		return func() { p.site("files: [{path: /usr/share/a, " + keys + "}]") }
	}
	last := p.build("").Digest
	for i, change := range []func(){
		func() { p.worker().TrustAnchors = []layers.Certificate{{Name: "a.pem", PEM: []byte("a")}} },
		func() { p.worker().KernelArguments = []string{"quiet"} },
		func() { p.worker().Kubernetes = false },
		file("inline: a"), file("inline: b"), file(`inline: b, mode: "0600"`), file("link: b"),
		func() { p.site("images: [registry.example.com/a:1]") },
		func() {
			p.extendBase(upstreamtest.Member{Name: "usr/new"})
			p.site("images: [registry.example.com/a:1]")
		},
	} {
		change()
		if _, err := imagerecord.Current(p.out, imagerecord.OCI, p.spec, *p.worker()); err == nil {
			t.Errorf("after change %d the last build passes as current", i)
		}
		digest := p.build("").Digest
		if digest == last {
			t.Errorf("change %d left the image as it was", i)
		}
		last = digest
	}
	if have, want := len(outputs(p.out)), len(p.artifact("worker", imagerecord.OCI).Files)+1; have != want {
		t.Errorf("%d files remain of earlier builds", have-want)
	}
}

// large is a package of several compression blocks.
func large() rpmtest.Package {
	var text strings.Builder
	for random := rand.New(rand.NewPCG(1, 2)); text.Len() < 5<<20; {
		fmt.Fprintln(&text, random.IntN(5000), "bottles")
	}
	return rpmtest.Package{Name: "large", Files: []rpmtest.File{{Path: "/usr/share/large", Content: text.String()}}}
}

func TestSameBytesOnAnyMachine(t *testing.T) {
	p := newProject(t, upstreamtest.Options{})
	p.site("packages: [large, agent]", large(), agent)
	build := func(cores, umask int) map[string]string {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		defer syscall.Umask(syscall.Umask(umask))
		p.out, p.client = t.TempDir(), p.upstream.Client()
		for _, format := range imagerecord.Formats {
			p.build(format)
		}
		return outputs(p.out)
	}
	first, second := build(1, 0o022), build(7, 0o077)
	for name := range first {
		if first[name] != second[name] {
			t.Errorf("%s differs", name)
		}
	}
}

func TestFailureKeepsTheLastBuild(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	for _, format := range imagerecord.Formats {
		p.build(format)
	}
	want := outputs(p.out)
	// The key is found only as the last layer is written.
	p.worker().TrustAnchors = []layers.Certificate{{Name: "a.pem", PEM: []byte(privateKey())}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, format := range imagerecord.Formats {
		if _, err := p.try(t.Context(), 0, format); err == nil {
			t.Errorf("%s was built", format)
		}
		if _, err := p.try(ctx, 0, format); !errors.Is(err, context.Canceled) {
			t.Errorf("%s cancelled: %v", format, err)
		}
	}
	if !maps.Equal(outputs(p.out), want) {
		t.Errorf("the outputs changed: %q", outputs(p.out))
	}
}

// A release that writes other bytes for the same inputs must not take an earlier
// release's outputs for its own.
func TestRecipeCoversTheOutput(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.site("packages: [agent, large]", agent, large())
	files, sum := flatten(p.build("")), sha256.New()
	for _, layer := range p.artifact("worker", imagerecord.OCI).Layers {
		if layer.Name == "site" || layer.Name == settingsLayer {
			fmt.Fprintln(sum, layer.Digest)
		}
	}
	fmt.Fprint(sum, files[preload.Loader].text, files["/usr/lib/systemd/system/"+preload.Unit].text)
	if got := fmt.Sprintf("%d: %x", imagerecord.Recipe, sum.Sum(nil)[:8]); got != "6: 4932182ebab4395b" {
		t.Errorf("got %q; if the output is meant to change, raise imagerecord.Recipe and record the new value here", got)
	}
}
