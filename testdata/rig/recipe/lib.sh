# shellcheck shell=bash
# Stages run in a mount namespace of their own, so their mounts end with them.

# enter ROOT COMMAND... runs a command in a root, with the cache at its usual path.
enter() {
  # shellcheck disable=SC2016 # the inner shell expands them
  unshare --mount sh -ec '
    mount -t proc proc "$1/proc"; mount -t sysfs sysfs "$1/sys"; mount --rbind /dev "$1/dev"
    mkdir -p "$1$CACHE"; mount --rbind "$CACHE" "$1$CACHE"
    exec env -i PATH=/usr/sbin:/usr/bin HOME=/tmp chroot "$@"' sh "$@"
}

# guest COMMAND... runs one of the rig's own programs, which leaves $TREE as it was.
guest() {
  local root=$WORK/guest
  if [[ ! -d $root ]]; then
    mkdir -p "$root"/{dev,proc,sys,run,tmp,var/tmp}
    cp -al "$TREE"/tree/{usr,bin,sbin,lib,lib64} "$root"
    cp -a "$TREE/tree/usr/etc" "$root"
  fi
  enter "$root" "$@"
}

# os_version prints the rig's release.
os_version() { sed -n 's/^OSTREE_VERSION=//p' "$TREE/tree/usr/lib/os-release"; }

# efi_system FILE KIB EARLY_CONFIG MODULE... makes a FAT filesystem that boots GRUB.
efi_system() {
  grub-mkimage -O x86_64-efi -p / -c "$3" -o "$WORK/BOOTX64.EFI" "${@:4}"
  mkfs.fat -C -n EFI-SYSTEM "$1" "$2" >/dev/null
  mmd -i "$1" ::EFI ::EFI/BOOT
  mcopy -i "$1" "$WORK/BOOTX64.EFI" ::EFI/BOOT/
}
