# shellcheck shell=bash
conda actionlint actionlint
ln -sf -t "$TOOLS/bin" "$TOOLS/actionlint/bin/actionlint"
