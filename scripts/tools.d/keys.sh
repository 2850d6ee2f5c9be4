# shellcheck shell=bash
# What judges the encrypted store, imported inventories and the release.
debian age ansible-core git make openssh-client openssl strace
