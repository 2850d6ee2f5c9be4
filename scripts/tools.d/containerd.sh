# shellcheck shell=bash
# containerd 2, as Fedora CoreOS has it. Only Debian's next release has that, so it runs with its own libraries and loader.
debian_suite containerd forky containerd
containerd_libraries=$(echo "$TOOLS"/containerd/usr/lib/*-linux-gnu)
containerd_loader=$(echo "$containerd_libraries"/ld-linux*.so.*)
for program in containerd ctr; do
  printf '#!/bin/sh\nexec %q --library-path %q %q "$@"\n' "$containerd_loader" "$containerd_libraries" \
    "$TOOLS/containerd/usr/bin/$program" >"$TOOLS/containerd/$program.sh"
  chmod 755 "$TOOLS/containerd/$program.sh"
  mv "$TOOLS/containerd/$program.sh" "$TOOLS/bin/$program"
done
