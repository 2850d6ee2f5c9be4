#!/usr/bin/bash
# hostname.sh ROLE names the machine ROLE-ID. Fedora CoreOS would fall
# back to localhost, and every such machine would be the same Kubernetes node.
# ID is the lowest burnt-in MAC address, which is the same at every boot of a live system.
set -euo pipefail
role=$1

lowest_mac() {
  local card
  for card in /sys/class/net/*; do
    # A BMC's USB link has the same address on every machine of a model.
    if [[ -e $card/device && $(<"$card/addr_assign_type") == 0 && $(readlink -f "$card/device") != */usb[0-9]* ]]; then
      tr -d : <"$card/address"
    fi
  done | grep -xE '[0-9a-f]{12}' | sort | sed -n 1p
}

udevadm settle --timeout=30 || true # until every card has appeared
if ! id=$(lowest_mac); then
  id=$({ cat /sys/class/dmi/id/product_uuid 2>/dev/null || cat /etc/machine-id; } | sha256sum | cut -c 1-12)
fi
echo "$role-$id" >/etc/hostname
echo "$role-$id" >/proc/sys/kernel/hostname
