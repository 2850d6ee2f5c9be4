# shellcheck shell=bash
# The peers and judges of `serve` and `export`. dnsmasq-base is the program without its service.
debian dnsmasq-base ipxe iproute2 curl chromium python3-prometheus-client libpcre2-8-0 libssl3 zlib1g

# unpack PACKAGE FILE TARGET takes one file from a package that would do more if it were installed.
unpack() {
  [ ! -e "$3" ] || return 0
  local work
  work=$(mktemp -d)
  debian_download "$1" "$work"
  dpkg-deb --fsys-tarfile "$work"/*.deb | tar -xO --wildcards "$2" >"$3.part"
  chmod 755 "$3.part"
  mv "$3.part" "$3"
  rm -rf "$work"
}

unpack nginx ./usr/sbin/nginx "$TOOLS/bin/nginx"
# Any kernel shows that a boot got that far. Tests find this one on the PATH.
if [ ! -e "$TOOLS/bin/vmlinuz" ]; then
  unpack "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2; exit }')" \
    './boot/vmlinuz-*' "$TOOLS/bin/vmlinuz"
fi
