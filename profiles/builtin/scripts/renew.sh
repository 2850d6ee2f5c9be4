#!/usr/bin/bash
# renew.sh LIFETIME LEFT signs this master's certificates again, for LIFETIME seconds, once they have less than LEFT.
#
# A certificate keeps its key, subject and names. So each renewal replaces one file in one step, and no reader or
# power cut ever finds a certificate beside the wrong key. New keys would protect nothing here, beside the authorities' own.
# shellcheck disable=SC2317,SC2329 # step calls the functions that seem unused
set -euo pipefail
shopt -s inherit_errexit
umask 077
lifetime=$1 left=$2 config=/etc/kubernetes pki=/etc/kubernetes/pki
lock=/run/imgforge-transaction.lock # apply holds it while it changes the node
work=/run/imgforge-renew

files=()
for file in "$pki"/{apiserver{,-kubelet-client,-etcd-client},front-proxy-client,etcd/{server,peer,healthcheck-client}}.crt \
  "$pki"/kubelet-{client,server}.pem "$config"/{admin,super-admin,controller-manager,scheduler}.conf; do
  [[ ! -f $file ]] || files+=("$file")
done

# authority_of FILE prints the path of its authority's files, without .crt or .key.
authority_of() {
  case $1 in
  "$pki"/etcd/* | "$pki"/apiserver-etcd-client.crt) echo "$pki/etcd/ca" ;;
  "$pki"/front-proxy-client.crt) echo "$pki/front-proxy-ca" ;;
  *) echo "$pki/ca" ;;
  esac
}

# embedded KUBECONFIG certificate|key
embedded() { sed -n "s/^ *client-$2-data: //p" "$1" | base64 --decode; }

certificate_of() { if [[ $1 == *.conf ]]; then embedded "$1" certificate; else cat "$1"; fi; }
key_of() { if [[ $1 == *.conf ]]; then embedded "$1" key; else cat "${1/%.crt/.key}"; fi; }

# date_of CERTIFICATE startdate|enddate prints seconds since 1970.
date_of() {
  local line
  line=$(openssl x509 -in "$1" -noout "-$2")
  date --date="${line#*=}" +%s
}

as_x509_time() { date --utc --date="@$1" +%Y%m%d%H%M%SZ; }

# none_is_due starts openssl only once, because the kubelet waits for this script at every boot.
none_is_due() {
  local file certificates=()
  for file in "${files[@]}"; do
    if [[ $file == *.conf ]]; then
      certificate_of "$file" >"$scratch/${file##*/}" || return
      file=$scratch/${file##*/}
    fi
    certificates+=("$file")
  done
  openssl verify -attime $((EPOCHSECONDS + left)) -partial_chain -trusted "$pki/ca.crt" -trusted "$pki/etcd/ca.crt" \
    -trusted "$pki/front-proxy-ca.crt" "${certificates[@]}" &>/dev/null
}

# sign FILE AUTHORITY END makes new.pem from old.pem. It takes `openssl ca`, as `openssl x509` counts only whole days.
sign() {
  local start
  start=$(date_of "$scratch/old.pem" startdate)
  : >"$scratch/index"
  cat >"$scratch/openssl.conf" <<END
[renewal]
database = $scratch/index
new_certs_dir = $scratch
rand_serial = yes
policy = policy
copy_extensions = copy
x509_extensions = extensions
[policy]
commonName = supplied
[extensions]
authorityKeyIdentifier = keyid
# By this, apply knows that the master has renewed it.
nsComment = renewed by imgforge-renew
END
  key_of "$1" >"$scratch/key.pem"
  [[ $(openssl pkey -in "$scratch/key.pem" -pubout) == "$(openssl x509 -in "$scratch/old.pem" -noout -pubkey)" ]] ||
    { echo "$1 does not match its key; \`imgforge apply\` restores both" >&2 && return 1; }
  openssl x509 -in "$scratch/old.pem" -x509toreq -copy_extensions copy -key "$scratch/key.pem" -out "$scratch/request.pem"
  openssl ca -batch -config "$scratch/openssl.conf" -name renewal -cert "$scratch/authority.pem" -keyfile "$2.key" \
    -md default -preserveDN -startdate "$(as_x509_time "$start")" -enddate "$(as_x509_time "$3")" \
    -in "$scratch/request.pem" -notext -out "$scratch/new.pem" 2>"$scratch/log" || { cat "$scratch/log" >&2 && return 1; }
}

# replace FILE puts new.pem in the place of the certificate in a kubeconfig, or at the start of any other file.
replace() {
  local new temporary=${1%/*}/.imgforge-renewed
  if [[ $1 == *.conf ]]; then
    new=$(base64 --wrap=0 "$scratch/new.pem")
    sed "s|^\( *client-certificate-data: \).*|\1$new|" "$1" >"$temporary"
  else
    sed '1,/^-----END /d' "$1" | cat "$scratch/new.pem" - >"$temporary"
  fi
  chown --reference="$1" "$temporary"
  chmod --reference="$1" "$temporary"
  sync "$temporary"
  # These read their certificates only at their start. The mark is made first, in case this script is killed.
  case ${1##*/} in
  controller-manager.conf | scheduler.conf) touch "$work/restart/kube-$(basename "$1" .conf)" ;;
  kubelet-server.pem) touch "$work/restart/kubelet" ;;
  esac
  mv --force --no-target-directory "$temporary" "$1"
  sync "${1%/*}"
}

renew() {
  local authority old_end end
  authority=$(authority_of "$1")
  certificate_of "$1" | openssl x509 -out "$scratch/old.pem"
  old_end=$(date_of "$scratch/old.pem" enddate)
  ((old_end - EPOCHSECONDS < left)) || return 0
  # During a rotation the file has two certificates, of which the first signs.
  openssl x509 -in "$authority.crt" -out "$scratch/authority.pem"
  if ! openssl verify -no_check_time -partial_chain -trusted "$scratch/authority.pem" "$scratch/old.pem" &>/dev/null; then
    echo "$1 is left as it is: $authority.crt did not sign it"
    return 0
  fi
  end=$(date_of "$scratch/authority.pem" enddate)
  end=$((end < EPOCHSECONDS + lifetime ? end : EPOCHSECONDS + lifetime))
  if ((end <= old_end || end <= EPOCHSECONDS)); then
    echo "$1 cannot outlast $authority.crt: run \`imgforge certs renew --authorities\`, then \`imgforge apply\`"
    return 0
  fi
  sign "$1" "$authority" "$end"
  replace "$1"
  echo "renewed $1 until $(date --utc --date="@$end" '+%F %T UTC')"
}

# restart MARK restarts the kubelet, or stops the container that the mark names, which the kubelet starts anew.
# At boot neither runs.
restart() {
  local id ids=''
  if [[ $1 == */kubelet ]]; then
    systemctl try-restart --no-block kubelet.service
  elif systemctl is-active --quiet crio.service containerd.service; then
    ids=$(crictl --timeout=20s ps --quiet --label=io.kubernetes.pod.namespace=kube-system --name="^${1##*/}\$")
  fi
  for id in $ids; do
    crictl --timeout=60s stop --timeout=20 "$id" >/dev/null
    echo "restarted ${1##*/}"
  done
  rm "$1"
}

# step FUNCTION ARGUMENT runs under apply's lock. A step that fails does not keep the others from running.
step() {
  flock --wait 2 9 || { echo "imgforge apply is changing this node, so the rest waits for the next run" && exit "$status"; }
  set +e
  (set -e && "$@")
  local result=$?
  set -e
  flock --unlock 9
  ((result == 0)) || { echo "failed to $*" >&2 && status=1; }
}

mkdir -p "$work/restart"
scratch=$(mktemp --directory --tmpdir="$work")
trap 'rm -rf "$scratch"' EXIT
exec 9>>"$lock"
status=0
if ! none_is_due; then
  for file in "${files[@]}"; do
    step renew "$file"
  done
fi
for mark in "$work"/restart/*; do
  [[ ! -e $mark ]] || step restart "$mark"
done
exit "$status"
