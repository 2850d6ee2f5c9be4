#!/usr/bin/env bash
# boot.sh NAME DIR IGNITION COMMIT LAYER... is a node's firmware and initramfs. It is the first
# process of new mount, PID, network and cgroup namespaces, so its mounts end with it.
# A blank disk gets the image with that digest and those layers; DIR/images has a link to each image that the node can boot.
# Descriptor 3 is the network namespace of the test, whose servers Ignition may ask.
set -euo pipefail
name=$1 dir=$2 ignition=$3
disk=$dir/disk root=/run/systemd/root # Ignition writes as the user core too, who could not enter $dir

read -r _ || true # the input ends once the network card is there

# nspawn reads the cgroup of PID 1, and needs the unified hierarchy whatever the host has.
mount -t proc proc /proc
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /run/systemd "$disk"
mount -t tmpfs tmpfs /run/systemd
mkdir "$root"

if [[ ! -e $dir/installed ]]; then
  rm -f "$dir/disk.img"
  truncate --size=8G "$dir/disk.img"
  mkfs.xfs -q "$dir/disk.img"
fi
mount -o loop,nouuid "$dir/disk.img" "$disk"
mkdir -p "$disk"/{upper,work,var}

# overlay/bin/ostree explains these files.
if [[ ! -e $dir/installed ]]; then
  mkdir -p "$disk"/sysroot/{commits,ostree/deploy/fedora-coreos/deploy}
  echo "$4" >"$disk/sysroot/default"
  printf '%s\n' "${@:5}" >"$disk/sysroot/commits/$4"
  echo '[origin]' >"$disk/sysroot/ostree/deploy/fedora-coreos/deploy/$4.0.origin"
fi
cp "$disk"/sysroot/{default,booted}
image=$(realpath --canonicalize-existing "$dir/images/$(<"$disk/sysroot/booted")")
mount -t overlay overlay -o "lowerdir=$image,upperdir=$disk/upper,workdir=$disk/work" "$root"

if [[ ! -e $dir/installed ]]; then
  mkdir -p "$disk"/var/{lib,log,home,opt,srv,mnt,usrlocal/{bin,etc,lib,sbin,share}}
  mkdir -m 700 "$disk/var/roothome"
  mount --bind "$disk/var" "$root/var"
  mkdir -p "$dir/base.d"
  cp "$image/usr/lib/dracut/modules.d/40rig/00-core.ign" "$dir/base.d/"
  rm -f "$dir"/ignition.{json,state}
  for stage in fetch files; do
    IGNITION_SYSTEM_CONFIG_DIR=$dir nsenter --net=/proc/self/fd/3 "$ignition" -platform metal -stage "$stage" \
      -root "$root" -log-to-stdout \
      -config-cache "$dir/ignition.json" -state-file "$dir/ignition.state" -neednet "$dir/neednet" >"$dir/ignition.log" ||
      { grep ^CRITICAL "$dir/ignition.log"; exit 1; }
  done
  umount "$root/var"
  sync --file-system "$disk"
  touch "$dir/installed"
fi

# Of the kernel's settings a node can write only those of its own network namespace.
# /var is a mount of its own, as the runtime cannot stack its overlays on another.
SYSTEMD_NSPAWN_API_VFS_WRITABLE=network exec systemd-nspawn --quiet --boot --directory="$root" --machine="$name" \
  --register=no --keep-unit --network-namespace-path=/proc/1/ns/net --bind="$disk/var:/var" --bind-ro="$image/usr:/usr" \
  --bind="$disk/sysroot:/sysroot" \
  --capability=all --drop-capability=CAP_SYS_TIME,CAP_SYS_MODULE,CAP_SYS_RAWIO,CAP_SYSLOG --system-call-filter='@keyring bpf' \
  --resolv-conf=off --timezone=off --link-journal=no --console=read-only 3<&-
