//go:build rig

package rig_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/layers/upstreamtest"
	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/render/nodetest"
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
				keyfile := nodetest.Parse(t, []byte(config)).
					Text(t, "/etc/NetworkManager/system-connections/imgforge-main.nmconnection")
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
				if config := readBack(t); !strings.Contains(config, `"/run/media/iso/imgforge/worker.sysext.raw"`) ||
					strings.Contains(config, "http://192.0.2.1") {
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
	write(t, p.dir+"/large.bu", "variant: fcos\nversion: 1.5.0\nkernel_arguments: {should_exist: [from.role]}\n"+
		"storage: {files: [{path: /etc/large, contents: {local: large}}]}\n")
	write(t, p.dir+"/cluster.yaml", "version: 1\npayload: extension\nkubernetes: {version: "+u.KubernetesVersion+"}\n"+loneMaster+
		"  - {name: w1, role: worker, address: 192.0.2.21/24, butane: [large.bu]}\n"+
		u.ClusterYAML()+"  extensionURL: http://192.0.2.1/images\n")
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

// The ISO stays first in the boot order. It asks for a reinstall, so it is the medium that could do most harm.
func TestRigInstallingISOInstallsOnce(t *testing.T) {
	p := newProject(t, settings{
		cluster: "payload: download\n" + lan +
			"nodes:\n  - {name: m1, role: master}\n  - {name: p1, role: plain, disks: {install: {serial: root}}}\n",
		files: map[string]string{"profiles/plain.yaml": "version: 1\nbutane: [plain.bu]\n", "profiles/plain.bu": bootCounter},
	})
	p.imgforge(t, "build", "--node", "p1", "--format", "iso", "--reinstall",
		"--karg", "console=ttyS0", "--karg", "norandmaps", "--karg", "highres=off")
	disk := filepath.Join(t.TempDir(), "blank.raw")
	run(t, "truncate", "--size", "8G", disk)
	config := qemu.Config{CPUs: 1,
		Disks: []qemu.Disk{{Path: p.dir + "/out/images/nodes/p1.iso", CDROM: true}, {Path: disk, Serial: "root"}}}

	bootThrough(t, config, `imgforge: installing to /dev/vda`, `Install complete`, `reboot: Restarting system`)
	bootThrough(t, config, `is already installed, and is left alone`,
		`Command line:.* ignition\.firstboot.* ostree=`, `BOOT 1 of p1`)
	second := `BOOT 2 of p1`
	if !onFCOS { // a node without Kubernetes keeps the OS's swap, which Fedora has only from release 45
		second += ` with swap on /dev/zram0`
	}
	bootThrough(t, config, `is already installed, and is left alone`, second)
}

// bootCounter has a node keep a count on its disk, and say it once the first boot is marked as done.
const bootCounter = `variant: fcos
version: 1.5.0
systemd:
  units:
    - {name: serial-getty@ttyS0.service, mask: true}
    - name: count.service
      enabled: true
      contents: |
        [Unit]
        After=coreos-ignition-firstboot-complete.service
        [Service]
        ExecStart=/usr/bin/bash -c 'echo >>/var/boots; sync; swap=$$(swapon --show=NAME --noheadings); \
          while sleep 1; do echo "BOOT $$(wc -l </var/boots) of $$(uname -n) with swap on $$swap" >/dev/ttyS0; done'
        [Install]
        WantedBy=multi-user.target
`

// bootThrough powers a machine on, waits for each of the lines on its console, and cuts the power. A reboot ends the machine.
func bootThrough(t *testing.T, config qemu.Config, lines ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), bootLimit)
	defer cancel()
	log, err := os.CreateTemp(t.ArtifactDir(), "console-*.log")
	must(t, err)
	defer log.Close()
	config.Console, config.NICs = log, []qemu.NIC{{}}
	start := time.Now()
	vm, err := qemu.Start(ctx, config)
	must(t, err)
	defer vm.Kill()
	for _, line := range lines {
		match, err := vm.Await(ctx, regexp.MustCompile("("+line+")|"+lastLine.String()))
		if err != nil || match[1] == "" {
			console, _ := os.ReadFile(log.Name())
			t.Fatalf("the machine did not print %q (%v, %q) after:\n%s", line, err,
				match, bytes.ToValidUTF8(console[max(len(console)-8000, 0):], nil))
		}
		t.Logf("%4.0f s: %s", time.Since(start).Seconds(), line)
	}
}
