#!/usr/bin/bash
# hostname.sh ROLE [ROOT] names the machine ROLE-ID. Fedora CoreOS would fall
# back to localhost, and every such machine would be the same Kubernetes node.
# ID is the lowest burnt-in MAC address, which also outlasts a live boot.
set -euo pipefail
role=$1 root=${2:-}

lowest_mac() {
  local card
  for card in "$root"/sys/class/net/*; do
    # A BMC's USB link has the same address on every machine of a model.
    if [[ -e $card/device && $(<"$card/addr_assign_type") == 0 && $(readlink -f "$card/device") != */usb[0-9]* ]]; then
      tr -d : <"$card/address"
    fi
  done | grep -xE '[0-9a-f]{12}' | sort | sed -n 1p
}

[[ -n $root ]] || udevadm settle --timeout=30 || true # until every card has appeared
if ! id=$(lowest_mac); then
  id=$({ cat "$root/sys/class/dmi/id/product_uuid" 2>/dev/null || cat "$root/etc/machine-id"; } | sha256sum | cut -c 1-12)
fi
echo "$role-$id" >"$root/etc/hostname"
echo "$role-$id" >"$root/proc/sys/kernel/hostname"
