#!/usr/bin/env bash
# Turns Debian into a tree of Fedora CoreOS's shape, with Ignition in its initramfs.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
. "$SOURCE/recipe/lib.sh"
root=$WORK/root
cp -a "$DEBIAN/root" "$root"
cd "$root"
modules=$(echo usr/lib/modules/*)
kernel=${modules##*/}

add_own_files() {
  local dir
  for dir in "$CRATES" "$IGNITION" "$SOURCE/overlay"; do
    tar -cC "$dir" --owner=0 --group=0 --mode=go=rX . | tar -x
  done
}

# Keeps the drivers of virtual machines, unpacked, as xz is slow under emulation.
prune_kernel() {
  local drivers=$modules/kernel/drivers path
  rm -rf "$modules"/kernel/{sound,arch/x86/kvm,net/{wireless,mac80211,bluetooth,nfc,can}}
  for path in "$drivers"/* "$drivers"/{net,scsi,ata,block,input}/* "$modules"/kernel/fs/*/; do
    case $(basename "$path") in
      acpi | ata | block | cdrom | char | firmware | input | md | net | nvme | scsi | virtio*) ;;
      ahci.* | libahci.* | libata.* | scsi_mod.* | scsi_common.* | sd_mod.* | sr_mod.* | loop.* | zram | evdev.*) ;;
      bonding | dummy.* | geneve.* | macvlan.* | net_failover.* | tun.* | veth.* | vxlan) ;;
      autofs | configfs | efivarfs | erofs | ext4 | fat | fuse | isofs | jbd2 | netfs | nls | overlayfs | squashfs | xfs) ;;
      *) rm -rf "$path" ;;
    esac
  done
  find "$modules" -name '*.ko.xz' -exec unxz {} +
  chroot . depmod "$kernel"
  mv "boot/vmlinuz-$kernel" "$modules/vmlinuz"
}

# Gives units Fedora's names, and leaves it to presets to enable them on the first boot.
arrange_units() {
  local units=usr/lib/systemd/system name
  for name in ssh chrony; do
    sed '/^Alias=/d' "$units/$name.service" >"$units/${name}d.service"
    rm "$units/$name.service"
  done
  rm usr/lib/modules-load.d/20-zram-generator.conf # on Fedora, only the generator loads the module
  rm -rf etc/systemd/system/* etc/init.d etc/rc?.d usr/lib/systemd/system-preset/90-systemd.preset \
    usr/lib/systemd/system-generators/systemd-{gpt-auto,ssh,sysv,rc-local,hibernate-resume,tpm2}-generator \
    "$units"/sysinit.target.wants/{systemd-firstboot,ldconfig,systemd-hwdb-update,systemd-journal-catalog-update}.service
}

arrange_etc() {
  chroot . groupadd --system wheel
  # chronyd's settings go where Fedora has them. A test machine calls no public server.
  sed '/^pool /d' etc/chrony/chrony.conf >etc/chrony.conf
  ln -sf ../chrony.conf etc/chrony/chrony.conf
  mkdir -p etc/pki/{ca-trust/{source/anchors,extracted/pem},tls/certs}
  chroot . update-ca-trust
  ln -sf ../../pki/ca-trust/extracted/pem/tls-ca-bundle.pem etc/ssl/certs/ca-certificates.crt
  ln -s ../../ca-trust/extracted/pem/tls-ca-bundle.pem etc/pki/tls/certs/ca-bundle.crt
  rm -rf etc/{apt,dpkg,hostname,machine-id,fstab} etc/ssh/ssh_host_*
}

make_initramfs() {
  enter . dracut --quiet --no-hostonly --no-hostonly-cmdline --no-early-microcode --nostrip --compress 'zstd -3 -T0' --add rig \
    --omit 'i18n console-setup lvm mdraid crypt dm btrfs nfs iscsi cifs nbd resume terminfo hwdb nvdimm lunmask virtfs virtiofs
      overlay-root overlayfs systemd-pcrphase systemd-cryptsetup systemd-battery-check systemd-sysext systemd-ldconfig shutdown' \
    "/$modules/initramfs.img" "$kernel"
  rm -r usr/lib/dracut/modules.d/30ignition
}

# Fedora has one folder of programs, and its libraries in lib64.
merge_folders() {
  local path
  for path in usr/sbin/*; do
    if [[ -L $path && -e usr/bin/${path##*/} ]]; then rm "$path"; else mv -f "$path" usr/bin/; fi
  done
  rmdir usr/sbin
  ln -s bin usr/sbin
  rm -r usr/lib64
  mv usr/lib/x86_64-linux-gnu usr/lib64
  ln -s ../lib64 usr/lib/x86_64-linux-gnu
}

make_tree() {
  local tree=$OUT/tree name
  mkdir -p "$tree"/{boot,dev,proc,run,sys,sysroot,var}
  mkdir -m 1777 "$tree/tmp"
  rm -rf usr/local usr/bin/apt* usr/bin/dpkg*
  mv etc usr/etc
  mv usr bin sbin lib lib64 "$tree"
  cd "$tree"
  for name in home mnt opt srv; do ln -s "var/$name" "$name"; done
  ln -s var/roothome root
  ln -s run/media media
  ln -s sysroot/ostree ostree
  ln -s ../var/usrlocal usr/local
}

add_own_files
prune_kernel
arrange_units
arrange_etc
make_initramfs
merge_folders
make_tree
