#!/usr/bin/bash
# vip-interface.sh ADDRESS FILE tells keepalived which interface has ADDRESS.
# One that is matched by its MAC address has no name until the machine boots.
set -euo pipefail

until read -r _ interface _ < <(ip -oneline address show to "$1"); do
  echo "waiting for the address $1"
  sleep 2
done
echo "interface $interface" >"$2.new"
mv "$2.new" "$2"
