#!/bin/bash
# Usage: bake.sh ORIGIN_FILE
#
# This runs in the live OS. It makes an image the only deployment on a disk that has never booted.
set -euo pipefail
trap 'echo "imgforge-bake: ended with $?"' EXIT
step() { echo "imgforge-bake: step $*"; }
target=/dev/disk/by-id/virtio-target sysroot=/run/target

step growing the root
udevadm settle
disk=$(realpath $target)
# The host keeps the disk only if all goes well, so the guest need never flush it.
echo 'write through' >"/sys/block/${disk##*/}/queue/write_cache" || true
growpart "$disk" 4
udevadm settle
mkdir /run/image $sysroot
mount -t erofs -o ro /dev/disk/by-id/virtio-image /run/image
mount $target-part4 $sysroot
mount $target-part3 $sysroot/boot
xfs_growfs $sysroot >/dev/null

step deploying the image
stateroots=("$sysroot"/ostree/deploy/*)
ostree container image deploy --sysroot $sysroot --stateroot "${stateroots[0]##*/}" \
  --imgref ostree-unverified-image:oci:/run/image --target-imgref "ostree-unverified-registry:$(<"$1")"

step removing the stock deployment
ostree admin undeploy --sysroot $sysroot 1
sync --file-system $sysroot $sysroot/boot
fstrim $sysroot
fstrim $sysroot/boot
umount --recursive $sysroot
