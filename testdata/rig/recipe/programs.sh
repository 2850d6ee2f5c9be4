#!/usr/bin/env bash
# Builds the programs of a node that neither Debian nor conda-forge has at the right version.
set -euo pipefail
export CGO_ENABLED=0
cd "$SOURCE/programs"
go build -C coredns -buildvcs=false -o "$OUT/coredns" -ldflags '-s -w' .
go build -C crictl -buildvcs=false -o "$OUT/crictl" \
  -ldflags '-s -w -X sigs.k8s.io/cri-tools/pkg/version.Version=v1.34.0' sigs.k8s.io/cri-tools/cmd/crictl
cc -static -Os -s -o "$OUT/pause" pause/pause.c
