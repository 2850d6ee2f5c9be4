# shellcheck shell=bash
# The virtual network's tests, and all that `doctor` looks for beside QEMU.
debian iproute2 e2fsprogs xorriso openssh-client ipxe
