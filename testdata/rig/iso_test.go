//go:build rig

package rig_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgforge/imgforge/internal/nodetest"
	"github.com/imgforge/imgforge/internal/upstreamtest"
)

// Fedora's own ISOs, with the OS cut out, stand in for a release's.
func TestRigPublicISOsReadBack(t *testing.T) {
	installer := open(t).Installer
	isos, err := filepath.Glob(filepath.Join(os.Getenv("IMGFORGE_PUBLIC"), "iso", "*.iso.xz"))
	if len(isos) == 0 {
		t.Fatalf("$IMGFORGE_PUBLIC/iso has no ISO (%v)", err)
	}
	for _, packed := range isos {
		t.Run(filepath.Base(packed), func(t *testing.T) {
			stock := write(t, filepath.Join(t.TempDir(), "stock.iso"), run(t, "xz", "-dc", packed))
			p := projectWithISO(t, stock)
			iso := p.dir + "/out/images/nodes/w1.iso"
			readBack := func(t *testing.T) string {
				want := strings.TrimSpace(run(t, installer, "iso", "kargs", "show", stock)) + " from.role console=ttyS0\n"
				if got := run(t, installer, "iso", "kargs", "show", iso); got != want {
					t.Errorf("the kernel arguments are %q, want %q", got, want)
				}
				config := run(t, installer, "iso", "ignition", "show", iso)
				keyfile := nodetest.Parse(t, []byte(config)).Text(t, "/etc/NetworkManager/system-connections/imgforge-main.nmconnection")
				if !strings.Contains(run(t, installer, "iso", "network", "extract", iso), keyfile) {
					t.Error("the initramfs lacks the node's keyfile")
				}
				if got, want := bootRecords(t, iso), bootRecords(t, stock); got != want {
					t.Errorf("the ISO boots by:\n%s\nand the stock one by:\n%s", got, want)
				}
				return config
			}
			build := []string{"build", "--node", "w1", "--format", "iso", "--karg", "console=ttyS0"}
			fetching := append(build[:len(build):len(build)], "--url", "http://192.0.2.1/images")

			t.Run("in place", func(t *testing.T) {
				p.imgforge(t, fetching...)
				if readBack(t) != p.imgforge(t, "render", "--node", "w1", "--stdout") {
					t.Error("the ISO's config is not the rendered one")
				}
				reset := filepath.Join(t.TempDir(), "reset.iso")
				run(t, installer, "iso", "reset", "-o", reset, iso)
				run(t, "cmp", reset, stock)
			})
			t.Run("with the extension", func(t *testing.T) {
				p.imgforge(t, build...)
				if config := readBack(t); !strings.Contains(config, `"/run/media/iso/imgforge/worker.sysext.raw"`) || strings.Contains(config, "http://192.0.2.1") {
					t.Error("the config does not take the extension from the ISO")
				}
				carried := filepath.Join(t.TempDir(), "extension")
				run(t, "xorriso", "-osirrox", "on", "-indev", iso, "-extract", "/imgforge/worker.sysext.raw", carried)
				run(t, "cmp", carried, p.dir+"/out/images/worker.sysext.raw")
			})
			t.Run("with a config too large for the area", func(t *testing.T) {
				var noise strings.Builder
				for noise.Len() < 600<<10 {
					noise.WriteString(rand.Text())
				}
				write(t, p.dir+"/large", noise.String())
				p.imgforge(t, fetching...)
				if !strings.Contains(readBack(t), noise.String()) {
					t.Error("the config was cut")
				}
			})
			if _, code := p.try(t, append(fetching, "--karg", strings.Repeat("a", 1100))...); code != 1 {
				t.Errorf("arguments that do not fit: exit status %d", code)
			}
		})
	}
}

func projectWithISO(t *testing.T, iso string) project {
	u := upstreamtest.New(t, upstreamtest.Options{Artifacts: map[string]string{"metal/iso/disk": iso}})
	t.Cleanup(u.Close)
	t.Setenv("IMGFORGE_CACHE", t.TempDir())
	p := project{dir: t.TempDir()}
	u.WriteKey(p.dir)
	write(t, p.dir+"/large", "small for now")
	write(t, p.dir+"/large.bu", "variant: fcos\nversion: 1.5.0\nkernel_arguments: {should_exist: [from.role]}\nstorage: {files: [{path: /etc/large, contents: {local: large}}]}\n")
	write(t, p.dir+"/cluster.yaml", "version: 1\npayload: extension\nkubernetes: {version: "+u.KubernetesVersion+"}\n"+loneMaster+
		"  - {name: w1, role: worker, address: 192.0.2.21/24, butane: [large.bu]}\n"+u.ClusterYAML()+"  extensionURL: http://192.0.2.1/images\n")
	return p
}

// bootRecords returns an ISO's label and its ways of booting, as CD-ROM and as USB stick.
func bootRecords(t *testing.T, iso string) (records string) {
	for line := range strings.Lines(run(t, "xorriso", "-indev", iso, "-toc")) {
		if strings.HasPrefix(line, "Boot image") || strings.HasPrefix(line, "Volume id") {
			records += line
		} else if strings.HasPrefix(line, "Boot record") && strings.Contains(line, "isohybrid") && strings.Contains(line, "GPT") {
			records += "isohybrid, with a GPT\n"
		}
	}
	return records
}
