#!/usr/bin/bash
# Uses a pod's network with the node's own programs, so that no image is needed.
#
#   pod.sh UID ping ADDRESS    the pod reaches that address
#   pod.sh UID service NAME    it finds the API's Service by name, and reaches it
set -euo pipefail
shopt -s globstar nullglob
uid=$1 action=$2 target=$3

# find_process prints the ID of a process in the pod. It skips the runtime's processes, which are in the pod's cgroup
# but on the node's network.
find_process() {
  local list pid
  for list in /sys/fs/cgroup/kubepods*/**/*pod"${uid//-/_}".slice/**/cgroup.procs \
    /sys/fs/cgroup/kubepods/*/pod"$uid"/**/cgroup.procs; do
    while read -r pid; do
      [[ /proc/$pid/ns/net -ef /proc/1/ns/net || ! -e /proc/$pid/root/etc/resolv.conf ]] || { echo "$pid"; return; }
    done <"$list"
  done
  echo "the pod has no process on this node" >&2
  return 1
}

pid=$(find_process)
in_pod() { nsenter --target "$pid" --net "$@"; }

if [[ $action == ping ]]; then
  in_pod ping -n -c 1 -W 5 "$target"
  exit
fi

# Look the name up with the pod's resolv.conf and by DNS alone, as the node's own resolver is not on the pod's network.
settings=/run/imgforge-probe/resolv.conf
cat "/proc/$pid/root/etc/resolv.conf" >"$settings"
# shellcheck disable=SC2016 # the inner shell expands them
if ! found=$(in_pod unshare --mount bash -c 'mount --bind "$0" /etc/resolv.conf && getent -s dns ahosts "$1."' \
  "$settings" "$target"); then
  echo "$target does not resolve with:"
  cat "$settings"
  exit 1
fi
address=${found%% *}
[[ $address != *:* ]] || address=[$address]
# Any answer will do, as the certificate shows who gave it.
in_pod curl --silent --show-error --noproxy '*' --max-time 20 --output /dev/null \
  --cacert /etc/kubernetes/pki/ca.crt --resolve "$target:443:$address" "https://$target/livez"
echo "$target at $address"
