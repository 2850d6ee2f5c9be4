#!/usr/bin/bash
# load-images STORE IMAGES STATE [LATER] puts the images in the folder IMAGES into
# STORE (containers-storage or containerd), unless they are there already. Its
# first run on a node leaves those that the file LATER names to the second.
# If IMAGES/unpinned exists, the images are not those of the OS, and no pin changes.
#
# Neither store writes unpacked layers through to the disk, so a power cut can
# leave an image listed but hollow. STATE/loading names the images that are at
# risk until everything is synced, and the next run unpacks those again.
# shellcheck disable=SC2317,SC2329 # functions are called by computed names
set -uo pipefail
store=${1:?} images=${2:?} state=${3:?} later=${4:-}
export CONTAINERD_NAMESPACE=k8s.io
pin=io.cri-containerd.pinned mark=imgforge.preloaded

# These functions act on one line of IMAGES/list: $dir $name $digest $manifest.

containers-storage.has() {
  local sum
  sum=$(skopeo inspect --raw "containers-storage:$name" 2>/dev/null | sha256sum) || return
  [[ sha256:${sum%% *} == "$digest" || sha256:${sum%% *} == "$manifest" ]]
}

containers-storage.load() {
  # The digests were checked against the lock; no signature travels with them.
  skopeo --insecure-policy copy --quiet --preserve-digests "dir:$images/$dir" "containers-storage:$name"
}

containers-storage.forget() {
  # Loading first adopts the layers of an image that was left half made.
  containers-storage.load
  skopeo delete "containers-storage:$name"
}

containerd.has() {
  # The last column says whether it is unpacked, which --quiet may leave out of account.
  local row ready=' complete .* true *$'
  row=$(ctr images check "name==\"$name\",target.digest==$digest,labels.\"$pin\"==pinned" 2>/dev/null)
  [[ $row =~ $ready ]]
}

containerd.load() {
  tar -C "$images/$dir" -ch oci-layout index.json blobs | ctr images import - >/dev/null &&
    { [[ -e $images/unpinned ]] || ctr images label "$name" "$pin=pinned" "$mark=true" >/dev/null; }
}

containerd.forget() {
  # containerd keeps a snapshot that another one builds on.
  local snapshot
  while read -r snapshot; do
    ctr snapshots rm "$snapshot" 2>/dev/null
  done <"$images/$dir/snapshots"
}

# unpin_old lets the kubelet collect what an earlier OS image preloaded.
unpin_old() {
  local old
  for old in $(ctr images ls --quiet "labels.\"$mark\"==true"); do
    grep -qF " $old " "$images/list" || ctr images label "$old" "$pin=" "$mark=" >/dev/null
  done
}

# each JOBS FUNCTION calls it for every image, in JOBS lanes at once, and fails if any call did.
each() {
  local lane lanes=() claims=$state/claims status=0
  rm -rf "$claims" && mkdir "$claims"
  for ((lane = 0; lane < $1; lane++)); do
    each_unclaimed "$claims" "$2" &
    lanes+=("$!")
  done
  for lane in "${lanes[@]}"; do
    wait "$lane" || status=1
  done
  return $status
}

# each_unclaimed CLAIMS FUNCTION takes the next free image; the list has the largest first.
each_unclaimed() {
  local dir name digest manifest status=0
  while read -r -u 3 dir name digest manifest; do
    mkdir "$1/$dir" 2>/dev/null || [[ ! -d $1/$dir ]] || continue
    "$2" || status=1
  done 3<"$images/list"
  return $status
}

forget_if_at_risk() {
  if grep -qxF "$name" "$state/loading"; then
    echo "loading $name was interrupted"
    "$store.forget"
  fi
}

# can_wait is true of an image that only API objects name, in a cluster that has none yet.
can_wait() {
  [[ -s $later && ! -e /var/lib/etcd/member ]] && grep -qxF "$name" "$later" &&
    ! grep -qrsF "${name##*/}" /etc/kubernetes/manifests
}

name_if_missing() {
  can_wait || "$store.has" || echo "$name"
}

load_if_missing() {
  grep -qxF "$name" "$state/loading" || return 0
  if ! "$store.load"; then
    echo "could not load $name; the node will try to pull it" >&2
    return 1
  fi
  echo "loaded $name"
}

[[ -r $images/list ]] || { echo "cannot read $images/list" >&2; exit 1; }
[[ ! -d $state ]] || later=
mkdir -p "$state" || exit
exec 9>"$state/lock" && flock 9 || exit # a restart of the runtime starts a run beside the second
[[ ! -e $state/loading ]] || each 1 forget_if_at_risk
[[ $store != containerd || -e $images/unpinned ]] || unpin_old
# Unpacking is the longest step of a first boot, and one image keeps only one processor busy.
jobs=$(nproc)
mapfile -t missing < <(each "$jobs" name_if_missing)
result=0
if ((${#missing[@]} > 0)); then
  printf '%s\n' "${missing[@]}" >"$state/next" && sync "$state/next" &&
    mv "$state/next" "$state/loading" && sync "$state" || exit
  each "$jobs" load_if_missing || result=1
  sync
fi
rm -f "$state/loading"
exit $result
