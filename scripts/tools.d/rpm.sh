# shellcheck shell=bash
# What makes the RPM fixtures, the programs in them, and what judges the results.
debian rpm createrepo-c dnf gnupg ethtool ipset xz-utils kmod
