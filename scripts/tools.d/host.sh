# shellcheck shell=bash
# The programs that judge a node's host settings.
debian systemd containernetworking-plugins nftables iproute2 skopeo openssh-client curl util-linux dbus-daemon

# daemon PACKAGE PROGRAM... unpacks a package that would start a daemon if it were
# installed, and installs only its libraries.
daemon() {
  local package=$1 prefix=$TOOLS/$1 program libraries
  shift
  [ ! -x "$TOOLS/bin/${*: -1}" ] || return 0
  rm -rf "$prefix"
  mkdir -p "$prefix"
  debian_download "$package" "$prefix"
  mapfile -t libraries < <(dpkg-deb -f "$prefix"/*.deb Depends | tr , '\n' | awk '$1 ~ /^lib/ { print $1 }')
  debian "${libraries[@]}"
  dpkg-deb -x "$prefix"/*.deb "$prefix"
  for program; do
    ln -sf "$(find "$prefix" -type f -path "*bin/$program")" "$TOOLS/bin/$program"
  done
}

daemon network-manager nmcli NetworkManager
daemon keepalived keepalived
daemon chrony chronyd
daemon openssh-server sshd
