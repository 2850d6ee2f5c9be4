#!/usr/bin/bash
# The guest's side of `imgforge test`. It lives in /run, and changes no disk.
#
#   probe.sh install   in the initramfs: copies the probe's files to /run
#   probe.sh journal   sends this boot's journal to the host
#   probe.sh agent     runs the host's commands
set -uo pipefail
home=/run/imgforge-probe

# await_port NAME sets $port once udev has made it.
await_port() {
  port=/dev/virtio-ports/org.imgforge.$1
  until [[ -e $port ]]; do sleep 1; done
}

# Each credential imgforge.file.N is a path on its first line, and then the
# contents. udev waits for this, so it starts as few programs as it can.
install() {
  local credential path text dirs=()
  local -A files=([$home/probe.sh]=$(<"$0"))
  if [[ -e /run/credentials/@system/imgforge.emulated ]]; then
    # An emulator translates a library again for each address at which it is loaded, so keep the addresses fixed.
    echo 0 >/proc/sys/kernel/randomize_va_space
    # It also empties its caches at each switch of process. Go's short sleeps cause thousands, so let timers be late.
    files[/run/systemd/system.conf.d/imgforge-probe.conf]=$'[Manager]\nTimerSlackNSec=10ms'
  fi
  for credential in /run/credentials/@system/imgforge.file.*; do
    text=$(<"$credential")
    files[${text%%$'\n'*}]=${text#*$'\n'}
  done
  for path in "${!files[@]}"; do dirs+=("${path%/*}"); done
  mkdir -p "${dirs[@]}" || return
  for path in "${!files[@]}"; do
    printf '%s\n' "${files[$path]}" >"$path" || return
  done
}

journal() {
  local fields=MESSAGE,MESSAGE_ID,PRIORITY,SYSLOG_IDENTIFIER,UNIT,JOB_RESULT
  fields+=,_PID,_SYSTEMD_UNIT,_RUNTIME_SCOPE,_SOURCE_MONOTONIC_TIMESTAMP
  await_port journal
  exec journalctl --boot --follow --lines=all --all --output=json --output-fields="$fields" >"$port"
}

# answer ID SCRIPT prints "ID BASE64" for the output and then "ID =STATUS". Each
# line is one short write, so that answers can be under way at the same time.
answer() {
  local output=$home/output.$1 status chunk
  bash -c "$2" </dev/null &>"$output"
  status=$?
  if [[ -s $output ]]; then
    tail -c 1048576 "$output" | base64 -w 800 | while read -r chunk; do echo "$1 $chunk"; done
  fi
  echo "$1 =$status"
  rm -f "$output"
}

# A request is an ID and a script, each ended by a NUL.
serve() {
  local id script
  echo ready
  while read -r -d '' id && IFS= read -r -d '' script; do
    answer "$id" "$script" &
  done
}

agent() {
  await_port agent
  serve <>"$port" >&0
}

"$@"
