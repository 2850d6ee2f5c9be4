#!/usr/bin/env bash
# Makes the live artifacts: kernel, initramfs.img, rootfs.img and live.iso.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
. "$SOURCE/recipe/lib.sh"
modules=$(echo "$TREE"/tree/usr/lib/modules/*)
label=fedora-coreos-$(os_version)
features='{"installer-config": true, "installer-config-directives": {"console": false}, "live-initrd-network": true}'
iso=$WORK/iso

# archive DIR NAME... writes a cpio archive of the names, in that order.
archive() { printf '%s\n' "${@:2}" | cpio --quiet -o -H newc -R 0:0 -D "$1"; }

make_pxe() {
  mkdir -p "$WORK"/{rootfs/etc,initramfs/etc/coreos}
  os_version | tee "$WORK/rootfs/etc/coreos-live-rootfs" >"$WORK/initramfs/etc/coreos-live-initramfs"
  cp "$DISK/root.squashfs" "$WORK/rootfs/"
  # An ISO boot finds the filesystem at byte 124, so it comes first.
  archive "$WORK/rootfs" root.squashfs etc etc/coreos-live-rootfs >"$OUT/rootfs.img"

  {
    echo 'stream-hash sha256 2097152'
    split -b 2M --filter=sha256sum "$OUT/rootfs.img" | cut -c 1-64
  } >"$WORK/initramfs/etc/coreos-live-want-rootfs"
  echo "$features" >"$WORK/initramfs/etc/coreos/features.json"
  install -m 644 "$modules/vmlinuz" "$OUT/kernel"
  install -m 644 "$modules/initramfs.img" "$OUT/initramfs.img"
  truncate -s %4 "$OUT/initramfs.img" # the kernel ignores an archive that is not aligned
  archive "$WORK/initramfs" etc etc/coreos etc/coreos/features.json etc/coreos-live-{initramfs,want-rootfs} >>"$OUT/initramfs.img"
}

# Kernel arguments and an Ignition config have areas that are overwritten in place.
make_embed_areas() {
  local before='linux /images/pxeboot/vmlinuz ' padding
  local arguments="mitigations=off cryptomgr.notests coreos.liveiso=$label ignition.firstboot ignition.platform.id=metal"
  printf -v padding '%1023s' ''
  printf '%s%s\n%s COREOS_KARG_EMBED_AREA\ninitrd /images/pxeboot/initrd.img /images/ignition.img\nboot\n' \
    "$before" "$arguments" "${padding// /#}#" >"$iso/EFI/fedora/grub.cfg"
  jq -n --arg default "$arguments" --argjson offset ${#before} \
    '{$default, size: ($default | length + 1024),
      files: [{path: "EFI/fedora/grub.cfg", $offset, pad: "#", "end": "\n"}]}' >"$iso/coreos/kargs.json"
  truncate -s 256K "$iso/images/ignition.img"
  echo '{"file": "images/ignition.img"}' >"$iso/coreos/igninfo.json"
  echo "$features" >"$iso/coreos/features.json"
}

make_iso() {
  local grub_modules=(iso9660 search search_label normal configfile linux boot)
  mkdir -p "$iso"/{coreos,EFI/fedora,images/pxeboot}
  ln "$OUT/kernel" "$iso/images/pxeboot/vmlinuz"
  ln "$OUT/initramfs.img" "$iso/images/pxeboot/initrd.img"
  ln "$OUT/rootfs.img" "$iso/images/pxeboot/rootfs.img"
  make_embed_areas
  # shellcheck disable=SC2016 # GRUB expands it
  printf 'search --no-floppy --label %s --set root\nset prefix=($root)/EFI/fedora\n' "$label" >"$WORK/early.cfg"
  grub-mkimage -O i386-pc-eltorito -p / -c "$WORK/early.cfg" -o "$iso/images/eltorito.img" biosdisk "${grub_modules[@]}"
  efi_system "$iso/images/efiboot.img" 4096 "$WORK/early.cfg" "${grub_modules[@]}"
  xorriso -as mkisofs -quiet -o "$OUT/live.iso" -V "$label" -iso-level 1 -rational-rock -J \
    -b images/eltorito.img -no-emul-boot -boot-load-size 4 -boot-info-table \
    -eltorito-alt-boot -e images/efiboot.img -no-emul-boot "$iso"
}

make_pxe
make_iso
