# shellcheck shell=bash disable=SC2154 # the parts share their variables
# The files of a transaction. For each of $paths, $kinds says file, link, directory
# or absent, new/N is what goes there, and old/N is what was there.

label() { ! selinuxenabled 2>/dev/null || restorecon -F "$1"; }

# is_plain FOLDER RESOLVED fails if the folder is in a user's home, and is reached through a link there. That user could
# otherwise have root write anywhere.
is_plain() {
  [[ $1/ =~ ^(/var/home/[^/]+|/home/[^/]+)(/.*)$ || $1/ =~ ^(.*)(/\.ssh/.*)$ ]] || return 0
  [[ $2/ == "$(realpath --canonicalize-missing "${BASH_REMATCH[1]:-/}" | sed 's|/$||')${BASH_REMATCH[2]}" ]] ||
    { echo "failed: $1 leads through a link in a user's home" && return 1; }
}

# inside FOLDER COMMAND... makes a folder, and runs a command in it. A link that appears meanwhile cannot mislead that.
inside() (
  is_plain "$1" "$(realpath --canonicalize-missing "$1/")" && mkdir -pZ "$1/" && cd -P "$1/" && is_plain "$1" "$PWD" && "${@:2}"
)

# replace COPY NAME replaces a file in one step. The temporary name starts with a dot, so the kubelet ignores it.
replace() {
  local temporary=.imgforge-new
  if ! { cp --remove-destination --no-dereference --preserve=mode,ownership -T "$1" "$temporary" &&
    { [[ -L $temporary ]] || sync "$temporary"; } && mv -fT "$temporary" "./$2"; }; then
    rm -f "$temporary"
    return 1
  fi
  label "$PWD/$2"
}

# place COPY PATH
place() { inside "${2%/*}" replace "$1" "${2##*/}"; }

discard() { [[ ! -d ${1%/*}/ ]] || inside "${1%/*}" rm -f "./${1##*/}"; }

save_files() {
  local i path folder
  for i in "${!paths[@]}"; do
    path=${paths[i]} folder=${paths[i]%/*}
    [[ ${kinds[i]} != directory ]] || folder=$path
    is_plain "$folder" "$(realpath --canonicalize-missing "$folder/")" || return
    if [[ -d $path && ! -L $path ]]; then
      # With fewer than five digits, chmod would leave a folder's setgid bit as it is.
      stat --format='%05a %u:%g' "$path" >"$work/old/$i.directory" || return
    elif [[ -e $path || -L $path ]]; then
      cp --no-dereference --preserve=mode,ownership "$path" "$work/old/$i" || return
    fi
  done
}

own() { chown "$2" "$3" && chmod "$1" "$3"; }

# make_key_folder PATH USER: makes the folders of a user's SSH keys as that user, as Ignition does.
make_key_folder() {
  [[ $1 == */.ssh/authorized_keys.d/ignition && $2 == *: && ! -d ${1%/*} ]] || return 0
  (umask 077 && setpriv --reuid="${2%:}" --regid="$(id --group -- "${2%:}")" --clear-groups mkdir -pZ "${1%/*}")
}

write_files() {
  local i path stock
  echo "writing ${#paths[@]} files"
  for i in "${!paths[@]}"; do
    path=${paths[i]} stock=/usr${paths[i]}
    case ${kinds[i]} in
    directory)
      { [[ -d $path ]] || discard "$path"; } && inside "$path" own "${modes[i]}" "${owners[i]}" . && label "$path"
      ;;
    file)
      make_key_folder "$path" "${owners[i]}" && own "${modes[i]}" "${owners[i]}" "$work/new/$i" && place "$work/new/$i" "$path"
      ;;
    link) place "$work/new/$i" "$path" ;;
    # ostree keeps the OS's own /etc in /usr/etc.
    absent) if [[ ${paths[i]} == /etc/* && (-f $stock || -L $stock) ]]; then place "$stock" "$path"; else discard "$path"; fi ;;
    esac || return
  done
}

restore_files() {
  local i path mode owner status=0
  for ((i = ${#paths[@]} - 1; i >= 0; i--)); do
    path=${paths[i]}
    if [[ -e $work/old/$i.directory ]]; then
      read -r mode owner <"$work/old/$i.directory" && inside "$path" own "$mode" "$owner" .
    else
      [[ ! -d $path || -L $path ]] || rmdir --ignore-fail-on-non-empty "$path"
      if [[ -e $work/old/$i || -L $work/old/$i ]]; then
        place "$work/old/$i" "$path"
      elif [[ -f $path || -L $path ]]; then
        discard "$path"
      fi
    fi || status=1
  done
  return "$status"
}

# save_sysctls saves the kernel's values, because loading the old files again would not undo a setting that they lack.
save_sysctls() {
  local name
  for name in "${sysctls[@]}"; do
    [[ ! -f /proc/sys/$name ]] || echo "$name $(<"/proc/sys/$name")"
  done 2>/dev/null >"$work/old/sysctls"
}

restore_sysctls() {
  local name value
  while read -r name value; do
    echo "$value" >"/proc/sys/$name"
  done <"$work/old/sysctls"
}
