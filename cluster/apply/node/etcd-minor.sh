# shellcheck shell=bash disable=SC2154 # the parts share their variables
# A change that raises etcd's minor version, to $new_etcd, cannot always be undone. Once every member runs the new minor,
# etcd raises the version of its data, and the former one no longer starts. So a new etcd that has answered stays.

etcd_version() { etcd_timeout=3 etcd_call "$own_etcd/version" | jq -er .etcdserver 2>/dev/null; }

# note_new_etcd remembers that the new etcd has answered, also across a power cut. It fails if no etcd answers.
note_new_etcd() {
  local version
  [[ $new_etcd && ! -e $work/old/new-etcd ]] || return 0
  version=$(etcd_version) || return
  [[ $version != "$new_etcd".* ]] || { touch "$work/old/new-etcd" && sync "$work/old"; }
}

# keep_new_etcd has restore_files leave etcd's new manifest in place. It gives an etcd that is starting some time to answer.
keep_new_etcd() {
  local i deadline=$((SECONDS + (timeout < 30 ? timeout : 30)))
  until note_new_etcd || ((SECONDS >= deadline)); do
    sleep "$pause"
  done
  [[ -e $work/old/new-etcd ]] || return 0
  echo "etcd stays at $new_etcd, as the former version may no longer open its data"
  for i in "${!paths[@]}"; do
    [[ ${paths[i]} != */kubernetes/manifests/etcd.yaml ]] || place "$work/new/$i" "$work/old/$i" || return
  done
}
