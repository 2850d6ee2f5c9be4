#!/usr/bin/bash
# Creates the API objects in $MANIFESTS that do not exist yet, and then keeps
# role labels set. It runs on every master, in any order, and changes nothing
# that exists: a reinstalled master must not undo an upgrade.
#
# apply.env sets KUBECONFIG, SERVER, MANIFESTS, MASTERS and CRI_SOCKET.
set -uo pipefail

# The local API server, as the endpoint may depend on what is created here.
kube() { kubectl --server="$SERVER" "$@"; }

wait_for_api() {
  # curl starts much faster than kubectl. It sends no credential, and its answer is not trusted.
  until curl --silent --fail --insecure --noproxy '*' --max-time 10 --output /dev/null "$SERVER/readyz" ||
    { ((++tries % 10 == 0)) && kube get --raw=/readyz &>/dev/null; }; do
    sleep 1
  done
}

# create FILE succeeds once every object in FILE exists. Creating one again does
# not always fail as AlreadyExists (a Service's address is taken first), so ask.
create() {
  local errors
  # What it creates is logged, even where the rest of the file fails.
  if ! { errors=$(kube create --filename="$1" 2>&1 >&3); } 3>&1 && ! kube get --filename="$1" --output=name &>/dev/null; then
    echo "$1 is not complete yet, and will be tried again:"
    grep -v AlreadyExists <<<"$errors"
    return 1
  fi
}

# A ConfigMap records that this set was complete, so that an object which
# someone deletes stays deleted. It is in the cluster, to be lost along with it.
create_all() {
  local pending=("$MANIFESTS"/*) failed file stamp delay=2
  stamp=imgforge-applied-$(cat "${pending[@]}" | sha256sum | cut -c 1-16)
  until kube get configmap "$stamp" --namespace=kube-system &>/dev/null; do
    failed=()
    for file in "${pending[@]}"; do
      create "$file" || failed+=("$file")
    done
    pending=("${failed[@]}")
    if [[ ${#pending[@]} == 0 ]] && kube create configmap "$stamp" --namespace=kube-system; then
      break
    fi
    sleep "$delay"
    delay=$((delay < 30 ? delay * 2 : 60))
  done
  echo "all API objects exist"
}

# label_node NAME SOCKET LABEL=VALUE... gives a node the role labels that it
# claims. Only the listed masters become control-plane, whatever a kubelet says.
# Label names and values hold nothing that JSON would need to escape.
label_node() {
  local node=$1 socket=$2 label wanted=() labels='' annotations=''
  shift 2
  [[ " $MASTERS " != *" $node "* ]] || wanted+=(control-plane=)
  for label; do
    case $label in
    role.node.kubernetes.io/control-plane=* | role.node.kubernetes.io/master=*) ;;
    role.node.kubernetes.io/*) wanted+=("${label#*/}") ;;
    esac
  done
  for label in "${wanted[@]}"; do
    [[ " $* " == *" node-role.kubernetes.io/$label "* ]] || labels+=",\"node-role.kubernetes.io/${label%%=*}\":\"${label#*=}\""
  done
  # kubeadm before 1.34 cannot upgrade a node without this annotation.
  [[ $socket == set || -z $CRI_SOCKET ]] || annotations="\"kubeadm.alpha.kubernetes.io/cri-socket\":\"$CRI_SOCKET\""
  [[ -z $labels$annotations ]] ||
    kube patch node "$node" --type=merge --patch="{\"metadata\":{\"labels\":{${labels#,}},\"annotations\":{$annotations}}}"
}

keep_labels() {
  local fields
  # shellcheck disable=SC2016 # these variables are the template's
  local template='{{.metadata.name}} {{$socket := "unset"}}{{range $k, $v := .metadata.annotations}}{{if eq $k "kubeadm.alpha.kubernetes.io/cri-socket"}}{{$socket = "set"}}{{end}}{{end}}{{$socket}}{{range $k, $v := .metadata.labels}} {{$k}}={{$v}}{{end}}{{"\n"}}'
  while :; do
    # A watch lists every node first, so ending it now and then retries what failed.
    kube get nodes --watch --request-timeout=10m --output=go-template="$template" | while read -ra fields; do
      label_node "${fields[@]}" </dev/null
    done
    sleep 5
  done
}

tries=0
wait_for_api
# In parallel, so that a broken addon does not hold the labels up.
create_all &
keep_labels
