#!/usr/bin/env bash
# Builds `ostree container` and coreos-installer, with the installer's own units.
set -euo pipefail
export CARGO_TARGET_DIR=$SCRATCH/cargo
cd "$SOURCE/crates"
cargo build --release --locked -p ostree-container -p coreos-installer

install -D -t "$OUT/usr/bin" "$CARGO_TARGET_DIR/release/coreos-installer"
install -D -t "$OUT/usr/libexec/libostree/ext" "$CARGO_TARGET_DIR/release/ostree-container"

manifest=$(cargo metadata --locked --format-version 1 --filter-platform x86_64-unknown-linux-gnu |
  jq -r '.packages[] | select(.name == "coreos-installer").manifest_path')
cd "$(dirname "$manifest")"
install -D -t "$OUT/usr/libexec" scripts/*
install -D -t "$OUT/usr/lib/systemd/system-generators" systemd/*-generator
install -D -m 644 -t "$OUT/usr/lib/systemd/system" systemd/*.service systemd/*.target
