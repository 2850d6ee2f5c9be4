#!/usr/bin/env bash
# Installs Debian trixie in $OUT/root. $OUT/debs gets the packages that the rig
# offers as RPMs, with those of their dependencies that the root lacks.
set -euo pipefail
base=(
  systemd systemd-sysv systemd-resolved systemd-zram-generator libpam-systemd udev dbus kmod kexec-tools
  linux-image-amd64 dracut dracut-network
  network-manager chrony openssh-server sudo passwd ca-certificates iproute2 iputils-ping iptables nftables
  ostree ostree-boot skopeo containerd runc crun conmon containernetworking-plugins
  e2fsprogs xfsprogs dosfstools squashfs-tools gdisk fdisk kpartx util-linux mount
  curl jq gpg gpg-agent cpio xz-utils zstd procps less
)
# These are then upgraded to forky's, for composefs and containerd 2. Forky still changes, so
# apt takes from it only what they need, and the kernel, systemd and dracut stay trixie's.
upgraded=(ostree ostree-boot containerd)
layered=(ethtool ipset conntrack socat keepalived)

# shellcheck disable=SC2016 # apt expands it
mirror=${IMGFORGE_RIG_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)}
: "${mirror:?apt knows no Debian mirror: run apt-get update, or set IMGFORGE_RIG_MIRROR}"
# Forky's lists expire after a week. A host whose mirror is a snapshot tells its apt to accept them.
expiry=$(apt-config dump Acquire::Check-Valid-Until)

# The first hook keeps the kernel's package from making an initramfs. Of
# cloud-guest-utils only growpart is wanted, without the Python it depends on.
export UPGRADED=${upgraded[*]} LAYERED=${layered[*]}
# shellcheck disable=SC2016 # the hooks expand them
mmdebstrap --mode=root --variant=minbase --architectures=amd64 --include="${base[*]}" \
  --aptopt='APT::Default-Release "trixie"' --aptopt="${expiry:-Acquire::Check-Valid-Until true}" \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
  --essential-hook='mkdir -p "$1/etc/kernel/postinst.d" && ln -s /bin/true "$1/etc/kernel/postinst.d/dracut" &&
    chroot "$1" dpkg-divert --local --no-rename --divert /etc/kernel/dracut.off /etc/kernel/postinst.d/dracut' \
  --customize-hook='chroot "$1" apt-get -qy --target-release forky install $UPGRADED' \
  --customize-hook='export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG && mkdir -p "$OUT/debs/partial" && cd "$WORK" &&
    apt-get -qy -o Dir::Cache::Archives="$OUT/debs" -o APT::Sandbox::User=root install --download-only $LAYERED &&
    apt-get -q -o APT::Sandbox::User=root download cloud-guest-utils &&
    dpkg-deb --fsys-tarfile cloud-guest-utils_*.deb | tar -xC "$1" ./usr/bin/growpart' \
  trixie "$OUT/root" "deb $mirror trixie main" "deb $mirror forky main"
