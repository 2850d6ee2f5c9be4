#!/usr/bin/env bash
# Builds the etcd of the previous Kubernetes, with its tools.
set -euo pipefail
export CGO_ENABLED=0
cd "$SOURCE/previous/etcd"
go build -buildvcs=false -ldflags -s -o "$OUT/" tool
mv "$OUT/server" "$OUT/etcd"
