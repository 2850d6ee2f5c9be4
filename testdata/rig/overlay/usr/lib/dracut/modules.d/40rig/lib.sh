# shellcheck shell=bash

# karg NAME prints the last value of a kernel argument, and fails if there is none.
karg() {
  local words word value status=1
  read -ra words </proc/cmdline
  for word in "${words[@]}"; do
    [[ ${word%%=*} != "$1" ]] || value=${word#*=} status=0
  done
  ((status)) || echo "$value"
  return $status
}

# with_boot OPTIONS COMMAND... runs a command with the boot partition at /mnt/boot.
with_boot() {
  mkdir -p /mnt/boot
  mount -t ext4 -o "$1" /dev/disk/by-label/boot /mnt/boot
  "${@:2}"
  umount /mnt/boot
}

fail() {
  echo "$*" >&2
  exit 1
}
