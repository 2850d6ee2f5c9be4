//go:build rig

package rig_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/imgforge/imgforge/internal/imagespec"
	"github.com/imgforge/imgforge/qemu"
	"github.com/imgforge/imgforge/testdata/rig"
)

// bake runs in the live system. It deploys the image, and leaves the disk its own config if there is one.
const bake = `
deploy() (
  set -ex
  target=/dev/disk/by-id/virtio-target
  mkdir /run/image /run/target
  mount -o ro /dev/disk/by-id/virtio-image /run/image
  growpart $target 4
  udevadm settle
  mount $target-part4 /run/target
  mount $target-part3 /run/target/boot
  xfs_growfs /run/target
  ostree container image deploy --sysroot /run/target --stateroot fedora-coreos \
    --imgref ostree-unverified-image:oci:/run/image/layout --target-imgref ostree-unverified-registry:rig.invalid/derived:1
  ostree admin undeploy --sysroot /run/target 1
  [[ ! -e /run/image/config.ign ]] || install -D -m 600 /run/image/config.ign /run/target/boot/ignition/config.ign
  umount --recursive /run/target
)
deploy
fact bake echo $?
`

// bakeDisk deploys an OCI layout on a never-booted qcow2 disk. The config may be empty.
func bakeDisk(t *testing.T, r *rig.Rig, disk, layout, config string) {
	t.Helper()
	dir := t.TempDir()
	image, initrd := filepath.Join(dir, "image.squashfs"), filepath.Join(dir, "initrd")
	must(t, os.Mkdir(dir+"/image", 0o755))
	run(t, "cp", "--recursive", "--link", layout, dir+"/image/layout")
	if config != "" {
		write(t, dir+"/image/config.ign", config)
	}
	run(t, "mksquashfs", dir+"/image", image, "-quiet", "-no-progress", "-noD", "-noF")
	run(t, "sh", "-c", `cat "$1" "$2" >"$0"`, initrd, r.Initramfs, r.Rootfs)

	live := boot(t, qemu.Config{
		MemoryMiB: 4096, Kernel: r.Kernel, Initrd: initrd, Ignition: configFile(t, probing(bake)),
		KernelArguments: []string{"console=ttyS0", "ignition.firstboot", "ignition.platform.id=qemu", "mitigations=off", "cryptomgr.notests"},
		Disks:           []qemu.Disk{{Path: disk, Format: "qcow2", Serial: "target"}, {Path: image, Serial: "image", ReadOnly: true}},
	})
	live.wantFirstBoot(t, "qemu")
	live.want(t, facts{"bake": "^0$"})
	if t.Failed() {
		t.FailNow()
	}
}

func TestRigBakesADerivedImage(t *testing.T) {
	r, disk := open(t), filepath.Join(t.TempDir(), "disk.qcow2")
	run(t, "qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", r.MetalDisk, disk, "4G")
	bakeDisk(t, r, disk, build(t, r, imagespec.Image).path, encode(t, probing(usePrograms+
		`fact origins sh -c 'grep -h ^container-image /ostree/deploy/fedora-coreos/deploy/*.origin'`)))

	baked := boot(t, qemu.Config{UEFI: true, Disks: []qemu.Disk{{Path: disk, Format: "qcow2"}}})
	baked.wantFirstBoot(t, "metal")
	baked.want(t, firstBootDone)
	baked.want(t, facts{"firmware": "UEFI", "origins": `^\S+rig\.invalid/derived:1$`})
	baked.want(t, programsWork)
}
