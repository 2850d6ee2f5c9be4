# shellcheck shell=bash
# What building and booting the rig needs of the host; a set for scripts/install-tools.

debian mmdebstrap debian-archive-keyring gcc libc6-dev pkg-config jq \
  libblkid-dev libostree-dev libssl-dev libzstd-dev liblzma-dev zlib1g-dev \
  gdisk dosfstools mtools e2fsprogs xfsprogs squashfs-tools cpio xz-utils xorriso socat \
  grub-common grub-pc-bin grub-efi-amd64-bin

if ! command -v cargo >/dev/null; then
  conda rust 'rust>=1.88'
  ln -sf -t "$TOOLS/bin" "$TOOLS"/rust/bin/{cargo,rustc}
fi
