#!/usr/bin/env bash
# Builds Ignition, which needs cgo for libblkid, into its own dracut module.
set -euo pipefail
module=github.com/coreos/ignition/v2
version=v2.27.0
cd "$WORK"
source=$(go mod download -json "$module@$version" | jq -r .Dir)

dracut=$OUT/usr/lib/dracut/modules.d/30ignition
mkdir -p "$dracut"
cp -rL --no-preserve=mode "$source/dracut/30ignition/." "$dracut"
chmod 755 "$dracut/ignition-generator" "$dracut"/*.sh # a module's zip file has no modes

CGO_ENABLED=1 go build -C "$source" -buildvcs=false -o "$dracut/ignition" \
  -ldflags "-s -w -X $module/internal/version.Raw=$version -X $module/internal/distro.selinuxRelabel=false" ./internal
