# shellcheck shell=bash disable=SC2154 # the parts share their variables
# The health of a node. Each of $pods is ACTION NAMESPACE NAME CONTAINERS PROBE...
# ACTION is watch, restart (a file that it reads has changed), replace (its manifest
# has changed) or remove.

declare -A former # the containers that must end, by pod

list_containers() {
  crictl --timeout=20s ps --label="io.kubernetes.pod.namespace=$namespace" --label="io.kubernetes.pod.name=$name" "$@"
}
containers() { list_containers --quiet "$@"; }

# each_pod FUNCTION stops at the first failure.
each_pod() {
  local pod action namespace name count fields probes
  for pod in "${pods[@]}"; do
    read -ra fields <<<"$pod"
    action=${fields[0]} namespace=${fields[1]} name=${fields[2]} count=${fields[3]} probes=("${fields[@]:4}")
    "$1" || return
  done
}

note_pod() { [[ $action == watch ]] || former[$namespace/$name]=$(containers --all 2>/dev/null) || true; }

# has_pod ACTIONS NAME succeeds if one of the actions, which are joined by |, is planned for a pod of the control plane.
has_pod() { grep -qE "^($1) kube-system $2-$node " < <(printf '%s\n' "${pods[@]}"); }

# plan_handover sets successor if the API server is to stop, and another can take over; see handover.sh.
# A keepalived that restarts gives up the VIP, and only an API server that stops can first close the connections to it.
plan_handover() {
  local server="kube-system kube-apiserver-$node "
  successor=''
  if has_pod 'restart|replace' kube-apiserver; then
    find_successor
  elif [[ " ${restart[*]} " == *' keepalived.service '* ]] && holds_vip && find_successor; then
    pods=("${pods[@]/#watch $server/restart $server}")
  fi
  ! has_pod 'restart|replace' etcd || hand_over_etcd
}

# note_pods remembers the containers that must end. It also stops the kubelet for a handover, and where that could not
# replace a pod: without the API the kubelet never lets go of the former pod, and with an API server that has lost its etcd
# it hangs for minutes. This script then stops the former pods, and the kubelet starts as it does after a reboot.
note_pods() {
  former=() without_kubelet=''
  plan_handover
  each_pod note_pod
  if [[ $successor ]] || has_pod 'replace|remove' etcd ||
    { grep -qE '^(replace|remove) ' < <(printf '%s\n' "${pods[@]}") && ! readiness >/dev/null; }; then
    without_kubelet=yes
    manage stop kubelet.service
  fi
}

is_api_server() { [[ $namespace/$name == "kube-system/kube-apiserver-$node" ]]; }

end_diversion() {
  [[ -z $diverting ]] || let_in diverted
  diverting=''
}

is_former() { [[ ${former[$namespace/$name]:-} == *"$1"* ]]; }

stop_former() {
  local id
  for id in $(containers 2>/dev/null); do
    ! is_former "$id" || crictl --timeout=60s stop --timeout=20 "$id" >/dev/null
  done
  return 0 # if it still runs, the node is not healthy
}

restart_pod() {
  [[ $action != watch ]] || return 0
  echo "$action pod $name"
  if [[ $successor ]] && is_api_server; then
    diverting=yes
    hand_over_api "$(containers 2>/dev/null)" "$timeout"
  fi
  [[ $action != restart && -z $without_kubelet ]] || stop_former
  # The kubelet takes a stopped container for a crash, and waits up to five minutes if it was not the first.
  [[ $action != restart ]] || xargs --no-run-if-empty crictl rm --keep-logs <<<"${former[$namespace/$name]}" &>/dev/null
  return 0
}

restart_pods() { each_pod restart_pod; }

fail() { fault=$1 && return 1; }

# examine_former fails while a former container runs. After a third of the timeout it stops that container itself,
# because the kubelet keeps a pod whose manifest has changed only in its formatting.
examine_former() {
  local id
  for id in $ids; do
    if is_former "$id"; then
      ((SECONDS - began < timeout / 3)) || stop_former
      fail "the former pod $name still runs"
      return
    fi
  done
}

# examine_ended fails. If a new pod has exited four times, it also ends the wait for it.
examine_ended() {
  failing=$(containers --all --latest)
  if [[ $action == replace && -z $undoing ]] && ! is_former "$failing" && list_containers --all --latest --output=json |
    jq --exit-status '.containers[0] | .state == "CONTAINER_EXITED" and .metadata.attempt >= 3' >/dev/null; then
    crash_loop=yes
  fi
  fail "the pod $name is not running"
}

examine_pod() {
  local ids probe
  ids=$(containers 2>/dev/null) || fail "the container runtime does not answer" || return
  examine_former || return
  if [[ $action == remove ]]; then
    [[ -z $ids ]] || fail "the removed pod $name still runs"
    return
  fi
  (($(wc -w <<<"$ids") >= count)) || examine_ended || return
  for probe in "${probes[@]}"; do
    curl --silent --fail --insecure --globoff --noproxy '*' --max-time 15 --output /dev/null "$probe" ||
      fail "the pod $name fails its probe at $probe" || return
  done
  ! is_api_server || end_diversion
  fingerprint+=$(sort <<<"$ids")
}

# examine_certificate FILE tries out a certificate that the API server or etcd reads again without a restart.
examine_certificate() {
  local pki=/etc/kubernetes/pki server
  if [[ $1 != "$pki/apiserver.crt" ]]; then
    curl --silent --fail --noproxy '*' --max-time 15 --output /dev/null --cacert "$pki/etcd/ca.crt" \
      --cert "$pki/apiserver-etcd-client.crt" --key "$pki/apiserver-etcd-client.key" "$own_etcd/version" ||
      fail "the API server's certificate and etcd's do not let them connect"
  elif grep -qF -- "--tls-cert-file=$1" /etc/kubernetes/manifests/kube-apiserver.yaml; then
    server=$(sed -n 's|^SERVER=https://||p' /etc/imgforge/apply.env)
    [[ $(timeout 15 openssl s_client -connect "$server" </dev/null 2>/dev/null | openssl x509 2>/dev/null) == \
      "$(openssl x509 -in "$1")" ]] || fail "the API server does not serve the certificate in $1"
  fi
}

# examine_unit UNIT STATES
examine_unit() {
  local state
  state=$(systemctl show --property=ActiveState --property=NRestarts -- "$1")
  fingerprint+=$state
  [[ $state =~ ActiveState=($2)($|[[:space:]]) ]] || { failing=$1 && fail "$1 is not running"; }
}

# readiness prints True, False or Unknown, as the API tells the node's own kubelet.
readiness() {
  KUBECACHEDIR=$work/cache kubectl --kubeconfig=/etc/kubernetes/kubelet.conf --request-timeout=20s \
    get node "$node" --output='jsonpath={.status.conditions[?(@.type=="Ready")].status}' 2>/dev/null
}

# examine checks the node once. It sets fault, or else fingerprint, which stays the same while nothing restarts.
examine() {
  local unit file ready
  fingerprint='' failing=''
  for unit in "${required[@]}"; do
    examine_unit "$unit" active || return
  done
  for unit in "${watched[@]}"; do
    examine_unit "$unit" 'active|inactive' || return
  done
  each_pod examine_pod || return
  for file in "${certificates[@]}"; do
    examine_certificate "$file" || return
  done
  [[ $kubernetes ]] || return 0
  ready=$(readiness) || fail "the API does not answer the kubelet's credentials" || return
  [[ $ready == True || -e $work/old/not-ready ]] || fail "the node is not Ready"
}

# note_health runs before the change. A node that lacks its CNI, say, need not become Ready.
note_health() {
  local pods=("${pods[@]/#remove/watch}")
  [[ $wait ]] || return 0
  pods=("${pods[@]/#replace/watch}")
  if [[ $kubernetes && $(readiness) == False ]]; then
    touch "$work/old/not-ready"
  fi
  if examine; then touch "$work/old/healthy"; else echo "before the change: $fault"; fi
}

show_logs() {
  case $failing in
  '') ;;
  *.*) journalctl --unit="$failing" --lines=5 --output=cat --quiet ;;
  *) crictl logs --tail=5 "$failing" 2>&1 ;;
  esac | cut -c 1-300 | sed 's/^/  /'
}

# await_health succeeds once the node has been healthy, and nothing has restarted, for $settle seconds.
await_health() {
  local began=$SECONDS since=$SECONDS steady=- reported='' crash_loop=''
  [[ $wait ]] || return 0
  while [[ $undoing || ! -L $work/decision ]]; do
    note_new_etcd
    if examine; then
      [[ $fingerprint == "$steady" ]] || steady=$fingerprint since=$SECONDS
      ((SECONDS - since < settle)) || { echo "healthy" && return; }
      fault="a unit or a pod keeps restarting"
    else
      steady=-
      [[ $fault == "$reported" ]] || echo "waiting: $fault"
      reported=$fault
    fi
    # A node that is healthy at the deadline may finish settling.
    if [[ $crash_loop ]] ||
      { ((SECONDS - began >= timeout)) && [[ $steady == - || $((since - began)) -gt $timeout ]]; }; then
      show_logs
      echo "failed: $fault"
      return 1
    fi
    sleep "$pause"
  done
  return 1
}
