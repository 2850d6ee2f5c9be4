#!/usr/bin/env bash
# Deploys the image on a never-booted disk for BIOS and UEFI: $OUT/metal.raw,
# $OUT/qemu.qcow2, and its sysroot as $OUT/root.squashfs.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
. "$SOURCE/recipe/lib.sh"
disk=$OUT/metal.raw
sysroot=$WORK/sysroot
# In MiB. The root holds the OS and 35% more, and XFS's log.
boot_start=130 boot_size=384 root_start=514
root_size=$(($(du -sm "$TREE/tree" | cut -f 1) * 135 / 100 + 100))
grub_modules=(part_gpt ext2 search search_label normal configfile test true eval echo boot)

partition() {
  truncate -s "$((root_start + root_size + 1))M" "$disk"
  sgdisk -U 00000000-0000-4000-a000-000000000001 \
    -n 1:1M:+1M -t 1:EF02 -c 1:BIOS-BOOT -n 2:2M:+127M -t 2:EF00 -c 2:EFI-SYSTEM \
    -n "3:${boot_start}M:+${boot_size}M" -c 3:boot -n "4:${root_start}M:+${root_size}M" -c 4:root "$disk" >/dev/null
  truncate -s "${boot_size}M" "$WORK/boot.img"
  truncate -s "${root_size}M" "$WORK/root.img"
  mkfs.ext4 -q -L boot -U 96d15588-3596-4b3c-adca-a2ff7279ea63 -O metadata_csum_seed "$WORK/boot.img"
  mkfs.xfs -q -L root -m uuid=910678ff-f77e-4a7d-8d53-86f2ac47a823 -d agcount=2 "$WORK/root.img"
  mkdir "$sysroot"
  mount -o loop,nouuid "$WORK/root.img" "$sysroot"
  mkdir "$sysroot/boot"
  mount -o loop "$WORK/boot.img" "$sysroot/boot"
}

deploy() {
  guest ostree admin init-fs --modern "$sysroot"
  guest ostree config --repo "$sysroot/ostree/repo" set sysroot.bootloader none
  guest ostree admin stateroot-init --sysroot "$sysroot" fedora-coreos
  # shellcheck disable=SC2016 # GRUB expands it
  guest ostree container image deploy --sysroot "$sysroot" --stateroot fedora-coreos \
    --imgref "ostree-unverified-image:oci:$IMAGE/base" --target-imgref ostree-unverified-registry:rig.invalid/base:stable \
    --karg rw --karg '$ignition_firstboot' --karg mitigations=off --karg cryptomgr.notests --karg ignition.platform.id=metal
  touch "$sysroot/boot/ignition.firstboot"
}

# write OFFSET copies standard input into the disk.
write() { dd of="$disk" bs=1M seek="$1" oflag=seek_bytes iflag=fullblock conv=notrunc,sparse status=none; }

install_grub() {
  local platform
  for platform in i386-pc x86_64-efi; do
    install -D -m 644 -t "$sysroot/boot/grub2/$platform" /usr/lib/grub/$platform/{*.mod,moddep.lst}
  done
  cp "$SOURCE/recipe/grub.cfg" "$sysroot/boot/grub2/"
  # shellcheck disable=SC2016 # GRUB expands it
  printf 'search --no-floppy --label boot --set root\nset prefix=($root)/grub2\n' >"$WORK/early.cfg"
  efi_system "$WORK/esp.img" $((127 * 1024)) "$WORK/early.cfg" "${grub_modules[@]}"
  write 2M <"$WORK/esp.img"

  # The boot sector points at sector 2048, the core's first, which points at the rest.
  grub-mkimage -O i386-pc -p /grub2 -c "$WORK/early.cfg" -o "$WORK/core.img" biosdisk "${grub_modules[@]}"
  write 1M <"$WORK/core.img"
  head -c 440 /usr/lib/grub/i386-pc/boot.img | write 0
  printf '\x00\x08\x00\x00' | write 92
  printf '\x01\x08\x00\x00' | write $((1048576 + 500))
}

make_qemu_disk() {
  cp --sparse=always "$disk" "$WORK/qemu.raw"
  disk=$WORK/qemu.raw
  mount -o "loop,offset=$((boot_start << 20)),sizelimit=$((boot_size << 20))" "$disk" "$sysroot"
  sed -i 's/ignition.platform.id=metal/ignition.platform.id=qemu console=tty0 console=ttyS0,115200n8/' \
    "$sysroot"/loader/entries/*.conf
  umount "$sysroot"
  truncate -s 10G "$disk"
  qemu-img convert -f raw -O qcow2 "$disk" "$OUT/qemu.qcow2"
}

partition
deploy
install_grub
# The live root is taken first, as ostree refuses readonly=true on a read-only medium.
mksquashfs "$sysroot" "$OUT/root.squashfs" -quiet -no-progress -comp lz4
guest ostree config --repo "$sysroot/ostree/repo" set sysroot.readonly true
umount --recursive "$sysroot"
write "${boot_start}M" <"$WORK/boot.img"
write "${root_start}M" <"$WORK/root.img"
make_qemu_disk
