//go:build rig

package rig_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	butane "github.com/coreos/butane/config"
	"github.com/coreos/butane/config/common"

	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/internal/payload"
	"github.com/imgforge/imgforge/qemu"
)

func TestRigDiskBoots(t *testing.T) {
	disk := overlay(t, open(t).QEMUDisk)
	machine := qemu.Config{
		Disks:    []qemu.Disk{{Path: disk, Format: "qcow2"}},
		Ignition: configFile(t, probing(`fact root findmnt -no SIZE,UUID /sysroot; fact partitions lsblk -nro PARTLABEL /dev/vda`)),
	}
	first := boot(t, machine)
	first.wantFirstBoot(t, "qemu")
	first.want(t, firstBootDone)
	first.want(t, facts{
		"firmware": "BIOS", "address": `10\.0\.2\.15/24`,
		"partitions": "^ BIOS-BOOT EFI-SYSTEM boot root$", "root": `^ *9\.\dG `,
	})
	if strings.Contains(first["root"], "910678ff-") {
		t.Errorf("the root keeps the image's UUID: %s", first["root"])
	}

	second := boot(t, machine)
	second.want(t, facts{"state": "^running$", "written": "^by Ignition$"})
	if strings.Contains(second["cmdline"], "ignition.firstboot") {
		t.Errorf("the second boot is a first boot too: %s", second["cmdline"])
	}
}

// guestURL is where a guest finds the server that serving gives it, and nothing else.
const guestURL = "http://10.0.2.100"

// serving returns a network card that leads to the files, and boots boot.ipxe if there is one.
func serving(t *testing.T, files map[string]string) qemu.NIC {
	nic := leadingTo(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path, ok := files[r.URL.Path[1:]]; ok {
			http.ServeFile(w, r, path)
		} else {
			http.NotFound(w, r)
		}
	}))
	nic.Boot = files["boot.ipxe"] != ""
	return nic
}

// leadingTo returns a network card on which handler answers at guestURL.
func leadingTo(t *testing.T, handler http.Handler) qemu.NIC {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return qemu.NIC{
		Backend: fmt.Sprintf("user,restrict=on,bootfile=%s/boot.ipxe,guestfwd=tcp:10.0.2.100:80-cmd:socat STDIO TCP:%s", guestURL, server.Listener.Addr()),
	}
}

// The config and a static address come in an appended initrd, /var is on a disk,
// and the programs are in the product's extension.
func TestRigLivePXEBoots(t *testing.T) {
	r, dir := open(t), t.TempDir()
	extension := build(t, r, imagespec.Extension)
	fragment, err := payload.Fragment(extension.spec, extension.role, payload.Inputs{OutDir: extension.out, ExtensionURL: guestURL})
	must(t, err)
	merged, _, err := butane.TranslateBytes(fragment, common.TranslateBytesOptions{})
	must(t, err)
	config := probing(usePrograms)
	config["ignition"].(object)["config"] = object{"merge": []object{{"source": dataURL(string(merged))}}}
	config["storage"].(object)["filesystems"] = []object{{"device": "/dev/disk/by-id/virtio-var", "path": "/var", "format": "xfs", "label": "var"}}
	systemd := config["systemd"].(object)
	systemd["units"] = append(systemd["units"].([]object), object{
		"name": "var.mount", "enabled": true,
		"contents": "[Mount]\nWhat=/dev/disk/by-label/var\nWhere=/var\n[Install]\nRequiredBy=local-fs.target\n",
	}, object{
		// The rig's resolved cannot start on a live root until /var is mounted.
		"name": "systemd-resolved.service", "dropins": []object{{"name": "var.conf", "contents": "[Unit]\nAfter=var.mount\n"}},
	})
	write(t, dir+"/more/config.ign", encode(t, config))
	write(t, dir+"/more/etc/coreos-firstboot-network/static.nmconnection",
		"[connection]\nid=static\ntype=ethernet\n[ipv4]\nmethod=manual\naddress1=10.0.2.77/24\n[ipv6]\nmethod=disabled\n")
	run(t, "sh", "-c", `cd "$0/more" && find * | cpio --quiet -o -H newc -R 0:0 >../more.img && truncate -s 1G ../var.raw`, dir)
	script := write(t, dir+"/boot.ipxe", "#!ipxe\n"+
		"kernel kernel initrd=main initrd=more console=ttyS0 ignition.firstboot ignition.platform.id=metal coreos.live.rootfs_url="+guestURL+"/rootfs\n"+
		"initrd --name main initramfs\ninitrd --name more more\nboot\n")

	found := boot(t, qemu.Config{
		MemoryMiB: 3072,
		Disks:     []qemu.Disk{{Path: dir + "/var.raw", Serial: "var"}},
		NICs: []qemu.NIC{serving(t, map[string]string{
			"boot.ipxe": script, "kernel": r.Kernel, "initramfs": r.Initramfs, "rootfs": r.Rootfs, "more": dir + "/more.img",
			filepath.Base(extension.path): extension.path,
		})},
	})
	found.wantFirstBoot(t, "metal")
	found.want(t, programsWork)
	found.want(t, facts{"address": `10\.0\.2\.77/24 *$`, "var": "^/dev/vda +xfs$"})
}

// Upstream's coreos-installer fills the embed areas.
func TestRigISOBoots(t *testing.T) {
	r, iso := open(t), filepath.Join(t.TempDir(), "live.iso")
	run(t, r.Installer, "iso", "customize", "--live-ignition", configFile(t, probing("")), "--live-karg-append", "console=ttyS0", "-o", iso, r.ISO)
	for _, firmware := range []string{"BIOS", "UEFI"} {
		t.Run(firmware, func(t *testing.T) {
			found := boot(t, qemu.Config{UEFI: firmware == "UEFI", Disks: []qemu.Disk{{Path: iso, CDROM: true}}})
			found.wantFirstBoot(t, "metal")
			found.want(t, facts{"firmware": firmware, "cmdline": "coreos.liveiso=.* console=ttyS0"})
		})
	}
}
