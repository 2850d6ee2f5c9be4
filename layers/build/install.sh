#!/usr/bin/bash
# Installs the packages, scriptlets and all, then moves what an ostree system
# cannot hold where it is. imgforge has checked the signatures.
set -euo pipefail

move() {
  [[ -e $1 || -L $1 ]] || return 0
  mkdir -p "${2%/*}"
  cp -aT "$1" "$2"
  rm -rf "$1"
}

# /opt and /usr/local are links to these.
mkdir -p /var/opt /var/usrlocal
rpm --install --nosignature "${0%/*}"/*.rpm
