#!/usr/bin/env bash
# Unpacks the Debian packages whose programs and libraries go into RPMs.
set -euo pipefail
for package in "$DEBIAN"/debs/*.deb; do
  dpkg-deb --extract "$package" "$OUT"
done
