#!/usr/bin/env bash
# Wraps the tree and its RPM database as an ostree native container, in the OCI layout $OUT/base.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
. "$SOURCE/recipe/lib.sh"
repo=$WORK/repo

guest ostree init --repo "$repo" --mode bare
guest ostree commit --repo "$repo" --fsync=false --no-xattrs --branch rig --bootable \
  --add-metadata-string "version=$(os_version)" --tree "dir=$TREE/tree" --tree "dir=$RPMDB"
guest ostree container encapsulate --repo "$repo" --compression-fast \
  --label containers.bootc=1 --label com.coreos.stream=stable rig "oci:$OUT/base"
