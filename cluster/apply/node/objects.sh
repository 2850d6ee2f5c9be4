# shellcheck shell=bash disable=SC2154,SC2002 # the parts share their variables
# The API objects of a transaction. objects/ID.new is what the object should be,
# and objects/ID.old what the node's manifests had. The ConfigMap imgforge-objects
# lists every object that was ever created: see imgforge-apply.service.

# kube uses super-admin.conf, so it works even if someone has revoked admin.conf.
kube() {
  (
    set -a
    # shellcheck source=/dev/null
    source /etc/imgforge/apply.env
    KUBECACHEDIR=$work/cache kubectl --kubeconfig="${KUBECONFIG%/*}/super-admin.conf" \
      --server="$SERVER" --request-timeout=60s "$@"
  )
}

# in_ledger VALUE ID... adds IDs to the ConfigMap if VALUE is "", and removes them if it is null.
in_ledger() {
  local patch
  (($# > 1)) || return 0
  patch=$(jq --null-input --argjson value "$1" '{data: ($ARGS.positional | map({(.): $value}) | add)}' --args "${@:2}") &&
    kube patch configmap imgforge-objects --namespace=kube-system --type=merge --patch="$patch" >/dev/null
}

# read_ledger sets ledger to the IDs in the ConfigMap. If the cluster has lost the ConfigMap,
# it is made again from the objects in this node's manifests.
read_ledger() {
  local id literals=()
  ledger=$(kube get configmap imgforge-objects --namespace=kube-system --ignore-not-found --output=json) || return
  if [[ $ledger ]]; then
    ledger=$(jq -r '.data // {} | keys | join(" ")' <<<"$ledger")
  else
    for id in "${former_objects[@]}"; do
      literals+=("--from-literal=$id=")
    done
    kube create configmap imgforge-objects --namespace=kube-system "${literals[@]}" >/dev/null || return
    ledger=${former_objects[*]}
  fi
}

# update OLD NEW also removes the fields that only OLD has, and leaves those that neither has.
update() {
  # A client-side apply copies the object into an annotation, which holds at most 256 KiB.
  if (($(cat "$1" 2>/dev/null | wc -c) > 200000 || $(wc -c <"$2") > 200000)); then
    kube apply --server-side --force-conflicts --filename="$2"
  else
    { [[ ! -e $1 ]] || kube apply set-last-applied --create-annotation --filename="$1" >/dev/null; } &&
      kube apply --filename="$2"
  fi
}

put_object() {
  local file=$work/objects/$1 found
  if ! found=$(kube get --filename="$file.new" --ignore-not-found --output=name 2>"$file.errors"); then
    # If its kind is gone, so is the object.
    grep -q 'no matches for kind' "$file.errors" || { cat "$file.errors" >&2 && return 1; }
  fi
  if [[ $found ]]; then
    touch "$file.updated" && update "$file.old" "$file.new"
  elif [[ " $ledger " == *" $1 "* ]]; then
    echo "$(<"$file.title") was deleted from the cluster, and stays deleted"
  else
    touch "$file.created" && kube create --filename="$file.new"
  fi
}

# put_objects tries again what fails, as an object may come before its namespace or its definition.
put_objects() {
  local pending=("${objects[@]}") failed id round deadline=$((SECONDS + timeout))
  ((${#paused[@]} > 0)) || return 0
  until read_ledger 2>/dev/null; do
    [[ -z $objects_can_wait ]] || { echo "the API does not answer; new objects are created once it does" && return; }
    ((SECONDS < deadline)) || { echo "failed: the API objects cannot be changed, as the API does not answer" && return 1; }
    sleep "$pause"
  done
  for round in 1 2 3 4; do
    failed=()
    for id in "${pending[@]}"; do
      put_object "$id" 2>"$work/objects/$id.fault" || failed+=("$id")
    done
    pending=("${failed[@]}")
    ((${#pending[@]} > 0)) || { in_ledger '""' "${objects[@]}"; return; }
    ((round == 4)) || sleep "$pause"
  done
  for id in "${pending[@]}"; do
    # The API's answer may quote the object.
    [[ $(<"$work/objects/$id.title") == Secret\ * ]] ||
      tail --lines=3 "$work/objects/$id.fault" | cut -c 1-300 | sed 's/^/  /'
    echo "failed: the API refuses $(<"$work/objects/$id.title")"
  done
  return 1
}

undo_objects() {
  local i file created=() status=0
  for ((i = ${#objects[@]} - 1; i >= 0; i--)); do
    file=$work/objects/${objects[i]}
    if [[ -e $file.created ]]; then
      created+=("${objects[i]}")
      kube delete --filename="$file.new" --ignore-not-found --wait=false 2>/dev/null # its kind may be unknown
    elif [[ -e $file.updated && -e $file.old ]]; then
      update "$file.new" "$file.old" 2>/dev/null || { echo "could not restore $(<"$file.title")" && status=1; }
    fi
  done
  in_ledger null "${created[@]}" || status=1
  return "$status"
}

uid_of() { kube get --filename="$work/objects/$1" --ignore-not-found --output='jsonpath={.metadata.uid}' 2>/dev/null; }

# prune_objects cannot be undone, so it comes after the decision.
prune_objects() {
  local id uid kept=''
  # One object can have two IDs, as when a ClusterRole loses a namespace that meant nothing.
  ((${#pruned[@]} == 0)) || kept=$(for id in "${objects[@]}"; do uid_of "$id.new"; done)
  for id in "${pruned[@]}"; do
    uid=$(uid_of "$id.old")
    [[ -z $uid || $kept != *"$uid"* ]] || continue
    kube delete --filename="$work/objects/$id.old" --ignore-not-found --wait=false ||
      echo "could not delete $(<"$work/objects/$id.title")"
  done
  # An object that returns to the project is created again.
  in_ledger null "${dropped[@]}"
}
