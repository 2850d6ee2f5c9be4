# shellcheck shell=bash
command -v shellcheck >/dev/null || debian shellcheck
