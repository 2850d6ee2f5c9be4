#!/bin/bash
# What Ignition leaves to the OS, done as Fedora CoreOS does it.
# shellcheck disable=SC2154 # dracut sets the variables

check() { return 255; }
depends() { echo ignition ostree network-manager; }

installkernel() {
  instmods qemu_fw_cfg loop squashfs isofs xfs ext4 virtio_pci virtio_blk virtio_net virtio_scsi \
    sd_mod sr_mod ahci nvme bonding 8021q
}

install() {
  inst_multiple cat cmp cp cpio curl cut dirname find lsblk mkdir mount partx realpath sed sfdisk sgdisk sha256sum sleep split \
    systemd-escape systemd-tmpfiles touch truncate tune2fs umount xfs_db xfs_growfs
  inst_simple "$moddir/lib.sh" /usr/lib/rig.sh
  inst_simple "$moddir/00-core.ign" /usr/lib/ignition/base.d/00-core.ign
  inst_script "$moddir/rig-generator" "$systemdutildir/system-generators/rig-generator"
  rm "$initdir/usr/sbin/ignition-kargs-helper"
  local file
  for file in ignition-kargs-helper is-live-image rig-disk rig-live rig-network rig-setup; do
    inst_script "$moddir/$file" "/usr/sbin/$file"
  done
  for file in "$moddir"/*.service; do
    inst_simple "$file" "$systemdsystemunitdir/${file##*/}"
    $SYSTEMCTL -q --root="$initdir" enable "${file##*/}"
  done
}
