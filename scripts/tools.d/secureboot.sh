# shellcheck shell=bash
# What Secure Boot is tested with: iPXE 2.0, which has the command `shim`; a shim;
# and firmware that trusts a test key, with which the tests sign both.
debian sbsigntool openssl
debian_suite ipxe2 sid ipxe
debian_suite secureboot trixie ovmf shim-unsigned
