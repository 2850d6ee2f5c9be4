#!/bin/bash
# install.sh before|after SETTINGS: the steps around coreos-installer's own.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=find-disk.sh
. "${BASH_SOURCE%/*}/find-disk.sh"
{ read -r kind && read -r value && read -r patience && read -r image && read -r digest && read -r config && read -r done_url; } <"$2"

before() {
  find_disk "$kind" "$value" "$patience"
  [[ $(lsblk --nodeps --noheadings --raw --output TYPE "$disk") != part ]] || stop "$disk is a partition, not a disk; nothing was written"
  [[ $(lsblk --nodeps --noheadings --raw --output LOG-SEC "$disk") == 512 ]] || stop "the image is for disks with sectors of 512 bytes, unlike $disk; nothing was written"
  refuse_twins boot "the installed system would refuse to start"
  if [[ -n $digest ]]; then # else Ignition has checked it
    [[ $(sha256sum <"$image") == "$digest "* ]] || stop "$image is damaged: its sha256 is not $digest; nothing was written"
  fi
  echo "dest-device: $disk" >"$config"
}

# Until the server hears of it, it would answer the next boot with another install.
after() {
  [[ -n $done_url ]] || return 0
  curl --silent --show-error --fail --globoff --retry 60 --retry-delay 5 --retry-all-errors --max-time 30 \
    --data '' --output /dev/null --url "$done_url" || stop "the disk is installed, but the server could not be told"
}

case $1 in
  before) before ;;
  after) after ;;
esac
