#!/bin/sh
# Unpacks the archives that Ignition fetched and verified into the folder $1.
# Beside each ARCHIVE lies ARCHIVE.list, with a line for each file to take: its
# mode, its name in the archive and its path, with tabs between. A list is removed
# only when its files are on disk, so after a power cut the work is done again.
set -eu
umask 022
tab=$(printf '\t')
stage=$1/stage

extract() {
  set --
  while IFS= read -r member; do
    set -- "$@" "$member"
  done <<END
$(cut -f2 "$list" | LC_ALL=C sort -u)
END
  case $archive in
  *.zip) bsdtar -xf "$archive" -C "$stage" -- "$@" ;;
  *) tar -xf "$archive" -C "$stage" --no-same-owner -- "$@" ;;
  esac
}

place() {
  mkdir -pZ "${target%/*}"
  install -m "$mode" "$stage/$member" "$target.imgforge-new"
  mv -fT "$target.imgforge-new" "$target"
  # The label follows the final name: crio must be container_runtime_exec_t.
  if selinuxenabled 2>/dev/null; then
    restorecon -F "$target"
  fi
  sync "$target" "${target%/*}"
}

for list in "$1"/*.list; do
  [ -e "$list" ] || break
  archive=${list%.list}
  rm -rf "$stage"
  mkdir -m 700 "$stage"
  extract
  while IFS=$tab read -r mode member target; do
    place
  done <"$list"
  rm "$list"
  sync "$1"
  rm -rf "$archive" "$stage"
done
