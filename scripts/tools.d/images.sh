# shellcheck shell=bash
# The programs that judge built images, and those that the benchmark is set against.
debian skopeo podman erofs-utils selinux-utils policycoreutils rpm dnf libcap2-bin bzip2 systemd time ostree

# A real SELinux policy. It is compiled in a folder, as installing it would
# configure this machine.
if [ ! -s "$TOOLS/selinux-policy/file_contexts" ]; then
  policy=$(mktemp -d)
  debian_download selinux-policy-default "$policy"
  dpkg-deb -x "$policy"/*.deb "$policy"
  semodule -p "$policy" -s default -n -i "$policy"/usr/share/selinux/default/*.pp.bz2
  mkdir -p "$TOOLS/selinux-policy"
  cp "$policy"/etc/selinux/default/contexts/files/file_contexts{.subs_dist,.homedirs,} "$TOOLS/selinux-policy"
  rm -rf "$policy"
fi
