package build

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"

	"github.com/imgforge/imgforge/layers/imagerecord"
	"github.com/imgforge/imgforge/layers/internal/selinux"
	"github.com/imgforge/imgforge/layers/upstreamtest"
)

// As in Fedora's policy, all of /usr/lib is a library, and some programs are known by name.
const namingPolicy = `/.* u:r:usr_t:s0
/usr/(.*/)?bin(/.*)? u:r:bin_t:s0
/usr/lib/.* u:r:lib_t:s0
/usr/(local/)?bin/(kubelet|runc) -- u:r:own_exec_t:s0
`

func TestProgramsOfUsrLocalAreLabelledAsPrograms(t *testing.T) {
	t.Parallel()
	p := newProject(t, upstreamtest.Options{})
	p.extendBase(enforcing, upstreamtest.Member{Name: contexts, Content: namingPolicy},
		upstreamtest.Member{Name: "usr/bin/skopeo"})
	p.site("files:\n- {path: /usr/local/bin/tool, inline: the tool}\n" +
		"- {path: /usr/local/bin/runc, inline: x}\n- {path: /usr/local/bin/kubelet, inline: x}")

	result := p.build(imagerecord.OCI)
	policy := must(selinux.Load("policy", func(name string) ([]byte, error) {
		if name != "policy" {
			return nil, fs.ErrNotExist
		}
		return []byte(namingPolicy), nil
	}))
	var labels []string
	for path, f := range flatten(result) {
		if f.text == "the tool" {
			labels = append(labels, must(policy.Label(path, 0)))
		}
	}
	if len(labels) != 1 || labels[0] != "u:r:bin_t:s0" {
		t.Errorf("in an image, the tool is labelled %q", labels)
	}
	for _, want := range []string{
		"site.yaml:4", "/usr/local/bin/runc as bin_t and not own_exec_t",
		"put it at /usr/bin/runc", "/usr/local/bin/kubelet as", "Butane",
	} {
		if len(result.Warnings) != 2 || !strings.Contains(result.Warnings.Error(), want) {
			t.Errorf("want %q in two warnings, got %v", want, result.Warnings)
		}
	}

	result = p.build(imagerecord.Extension)
	file := must(os.Open(result.Path))
	defer file.Close()
	image := must(erofs.Open(file))
	for name, want := range map[string]string{"tool": "bin_t", "runc": "own_exec_t"} {
		got := must(fs.Stat(image, "usr/usrlocal/bin/"+name)).Sys().(*erofs.Stat).Xattrs["security.selinux"]
		if labelType(got) != want || len(result.Warnings) > 0 {
			t.Errorf("in an extension, %s is labelled %q; warnings: %v", name, got, result.Warnings)
		}
	}
}
