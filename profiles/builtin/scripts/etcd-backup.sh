#!/usr/bin/bash
# etcd-backup.sh FOLDER KEEP saves and verifies a snapshot of this master's etcd, and keeps the KEEP newest.
# It deletes older ones to leave a sixth of the disk free, as the kubelet evicts pods at 15%.
set -euo pipefail
umask 077
folder=$1 keep=$2 pki=/etc/kubernetes/pki/etcd
snapshot=$folder/etcd-$(date --utc +%Y%m%dT%H%M%SZ).db partial=$folder/.unfinished

call() {
  curl --silent --show-error --fail --noproxy '*' --max-time 3600 --cacert "$pki/ca.crt" \
    --cert "$pki/healthcheck-client.crt" --key "$pki/healthcheck-client.key" --data "$2" "https://127.0.0.1:2379/v3/$1"
}

# list_snapshots sets saved to this script's own files, oldest first.
list_snapshots() {
  mapfile -d '' saved < <(find "$folder" -maxdepth 1 -type f -regextype egrep -regex '.*/etcd-[0-9]{8}T[0-9]{6}Z\.db' -print0 |
    sort --zero-terminated)
}

mkdir -p "$folder"
rm -f "$partial"
trap 'rm -f "$partial"' EXIT
# Without a quorum nothing is saved, so a master that is cut off does not replace good snapshots with stale ones.
call cluster/member/list '{"linearizable":true}' >/dev/null
size=$(call maintenance/status '{}' | jq -r .dbSize)

# Count the old snapshots that must go to make room. The newest stays, and so do all if that would not be enough.
list_snapshots
read -r total free < <(df --output=size,avail --block-size=1 "$folder" | tail -n 1)
for ((going = 0, short = size + total / 6 - free; short > 0 && going < ${#saved[@]} - 1; going++)); do
  short=$((short - $(stat --format=%s "${saved[going]}")))
done
((short <= 0)) || { echo "no snapshot is taken: it would leave less than a sixth of the disk of $folder free" >&2 && exit 1; }
rm -fv "${saved[@]:0:going}"

call maintenance/snapshot '{}' | jq -r '.result.blob' | base64 --decode >"$partial"
# A snapshot ends in the SHA-256 of all that comes before.
if [[ $(head --bytes=-32 "$partial" | sha256sum) != "$(tail --bytes=32 "$partial" | od -An -tx1 | tr -d ' \n')  -" ]]; then
  echo "etcd sent no whole snapshot" >&2
  exit 1
fi
sync "$partial"
mv "$partial" "$snapshot"
sync "$folder"
echo "saved $snapshot"

# The new one is left out, as a clock that was set back would make it seem the oldest.
list_snapshots
for ((oldest = 0, extra = ${#saved[@]} - keep; extra > 0; oldest++)); do
  [[ ${saved[oldest]} -ef $snapshot ]] || { rm "${saved[oldest]}" && extra=$((extra - 1)); }
done
# The unit's next command gets the name from here.
echo "SNAPSHOT=${snapshot##*/}" >/run/imgforge-etcd-backup.env
