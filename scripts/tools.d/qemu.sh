# shellcheck shell=bash
debian qemu-system-x86 qemu-system-arm qemu-utils ipxe-qemu ovmf
