# shellcheck shell=bash
# What a node unpacks downloads with, and what judges the unit and the signatures.
debian libarchive-tools systemd gnupg
