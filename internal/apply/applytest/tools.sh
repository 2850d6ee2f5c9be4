#!/bin/bash
# Stands in for the programs of a node, under the name by which it is called.
# What they know is in /fake on the node, and each call is a line in /fake/calls.
root=${IMGFORGE_ROOT:-} fake=${IMGFORGE_ROOT:-}/fake program=${0##*/}
echo "$program ${*//"$root"/}" >>"$fake/calls"

# A unit fails if it says so.
start_unit() {
  if grep -qs 'ExecStart=/usr/bin/false' "$root/etc/systemd/system/$1"; then
    echo failed >"$fake/$1.active" && return 1
  fi
  echo active >"$fake/$1.active"
  [[ $1 != systemd-sysctl.service ]] || sed -n 's/^vm.swappiness = //p' "$root"/etc/sysctl.d/* | grep . >"$fake/swappiness" || return 0
  [[ $1 != systemd-sysctl.service ]] || cp "$fake/swappiness" "$root/proc/sys/vm/swappiness"
}

known() { if [[ -e $fake/$1 ]]; then echo "$(<"$fake/$1")"; else echo "$2"; fi; }

systemctl() {
  local verb='' unit
  for unit; do
    [[ $unit != -* ]] || continue
    case $verb in
    '') verb=$unit ;;
    is-active) known "$unit.active" inactive ;;
    is-enabled) known "$unit.enabled" not-found ;;
    show) echo "NRestarts=0" && echo "ActiveState=$(known "$unit.active" inactive)" ;;
    start | restart) start_unit "$unit" || return ;;
    stop) echo inactive >"$fake/$unit.active" ;;
    reenable) echo enabled >"$fake/$unit.enabled" ;;
    disable) echo disabled >"$fake/$unit.enabled" ;;
    esac
  done
}

# A pod's container is new after a stop or a change of its manifest. One with --crash has always ended.
crictl() {
  local pod manifest id
  case $* in
  *' stop '*) pod=${*: -1} && echo again >>"$fake/${pod%_*}.stops" && return ;;
  logs*) echo "unknown flag: --crash, and password=sesame" && return ;;
  esac
  pod=$(grep -o 'pod.name=[^ ]*' <<<"$*") pod=${pod#*=} pod=${pod%-*}
  manifest=$root/etc/kubernetes/manifests/$pod.yaml
  [[ -e $manifest ]] || return 0
  id=${pod}_$(cat "$manifest" "$fake/$pod.stops" 2>/dev/null | cksum | tr -d ' ')
  if [[ $(<"$manifest") != *--crash* ]]; then
    echo "$id"
  elif [[ $* == *json* ]]; then
    echo '{"attempt": 3, "state": "CONTAINER_EXITED"}'
  elif [[ $* == *--all* ]]; then
    echo "$id"
  fi
}

case $program in
sudo) exec "${@:2}" ;;
systemctl | crictl) "$program" "$@" ;;
kubelet) known kubelet-version ;;
rpm) known packages ;;
kubectl) [[ ! -e $fake/api-down ]] && if [[ $* == *'get node'* ]]; then known ready True; fi ;;
curl) ! grep -qsFf "$fake/down" <<<"$*" && echo '{"health":"true"}' ;;
# Whoever runs the tests stands for root.
tar) PATH=${PATH#*:} exec tar --owner=root:0 --group=root:0 "$@" ;;
esac
