#!/usr/bin/env bash
# Compresses the disks, as a stream offers them.
set -euo pipefail
for name in metal.raw qemu.qcow2; do
  xz -0 -T0 --check=crc32 <"$DISK/$name" >"$OUT/$name.xz"
done
